#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace quorate::cluster {

// The newest replicated behaviour that this release has.
inline constexpr uint32_t kSupportedVersion = 2;

struct Peer {
  std::string name;
  std::string address;
};

struct NodeOptions {
  std::string name;
  // HOST:PORT that peers dial. Empty if the node has no cluster listener.
  std::string address;
  std::string zone;
  // Empty means the same as naming only this node.
  std::vector<Peer> peers;
  // Ids come from it, so outside a simulation it must be random.
  uint64_t seed = 0;
  uint32_t supported_version = kSupportedVersion;
  // It changes whenever the monotonic clock starts again. Empty if it is unknown.
  std::string boot_id;
  // The node's last data was set aside. Its cluster exists, so it must never found another.
  bool must_join = false;

  uint32_t shards_per_member = 4;
  // The groups checkpoint once they have applied this much between them, or later while consumers
  // are catching up.
  uint64_t checkpoint_bytes = 8 << 20;
  // How much of a group's log is kept for an absent replica.
  uint64_t retained_log_bytes = 256 << 20;
  uint64_t snapshot_chunk_bytes = 1 << 20;
  // For all the snapshots that one loop pulls.
  uint64_t snapshot_bytes_per_second = 64 << 20;
};

}  // namespace quorate::cluster
