#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "proto/raft.pb.h"
#include "raft/network.h"
#include "raft/types.h"

namespace quorate::raft {

// Fills `header`, which must be empty, and appends one payload per entry. No entry data is copied.
void EncodeMessage(const Message& message, proto::RaftMessage& header,
                   std::vector<SharedBytes>& payloads);

// `payloads` must be exactly those that EncodeMessage() appended. Returns InvalidArgument for a
// message that no replica would send.
absl::StatusOr<Message> DecodeMessage(const proto::RaftMessage& header,
                                      std::span<const SharedBytes> payloads);

// Replication is data; elections and heartbeats are control.
Traffic TrafficOf(const Message& message);

}  // namespace quorate::raft
