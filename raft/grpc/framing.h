#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "raft/network.h"

// A frame is the body of one gRPC message: a sequence of packets, each of which is
//
//   its size (4 bytes, big-endian), then the header and each payload as a varint size and bytes.

namespace quorate::raft {

// An upper bound on what `packet` adds to a frame.
size_t FramedSize(const Packet& packet);

// Returns the frame in pieces. Large payloads are pieces of their own, and are not copied.
std::vector<SharedBytes> EncodeFrame(std::span<const Packet> packets);

// Copies each packet into a buffer of its own, so that keeping one does not keep the whole frame.
// The frame may be cut into `pieces` anywhere.
absl::StatusOr<std::vector<Packet>> DecodeFrame(std::span<const std::string_view> pieces);

}  // namespace quorate::raft
