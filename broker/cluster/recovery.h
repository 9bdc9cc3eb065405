#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/disk.h"

namespace quorate::cluster {

// How to turn one node's data into a cluster of that node alone.
struct Recovery {
  std::string node_name;
  bool from_backup = false;
  // That backup has every group as of one moment, so that nothing which it had is lost.
  bool from_cut = false;
  // The members that will be forgotten. Their data directories must be wiped before they return.
  std::vector<std::string> other_members;
  // Queues of which this node has a replica. They keep what had reached it, which may be less than
  // was confirmed.
  uint64_t kept_queues = 0;
  // Queues of which it has none. They come back empty.
  std::vector<std::string> emptied_queues;
  // Writing this, synced, carries the recovery out.
  storage::DiskBatch changes;
};

// Changes nothing. `random` becomes the id of the new cluster.
absl::StatusOr<Recovery> PlanRecovery(const storage::DiskView& view, uint64_t random);

}  // namespace quorate::cluster
