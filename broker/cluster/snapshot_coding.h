#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/segment.h"
#include "proto/cluster.pb.h"
#include "storage/checkpoint.h"

// The parts of proto::Snapshot.

namespace quorate::cluster {

proto::Snapshot::Offer EncodeOffer(const storage::Checkpoint& checkpoint);
// Its log starts where it ends. Absent if the offer is malformed.
std::optional<storage::Checkpoint> DecodeOffer(const proto::Snapshot::Offer& offer);

inline LaneId LaneOf(const proto::Snapshot::Range& range) {
  return {QueueId(range.queue()), range.lane()};
}

SharedBytes EncodeMessages(std::span<const StoredMessage> messages);
// Absent unless the payload is well formed and its ids rise within `range`.
std::optional<LaneMessages> DecodeMessages(const proto::Snapshot::Range& range,
                                           const SharedBytes& payload);

}  // namespace quorate::cluster
