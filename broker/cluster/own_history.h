#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "absl/status/status.h"
#include "base/ids.h"
#include "base/loop.h"
#include "proto/witness.pb.h"
#include "storage/disk.h"

namespace quorate::cluster {

// The history of this node's disk: its starts, and how many Raft writes it has synced. The others
// remember what it tells them, and so it tells them nothing that a power cut could take back.
// Thread-safe once it is open.
class OwnHistory {
 public:
  // Adds this start to `first_write`, which must be synced before the node speaks.
  absl::Status Open(const storage::DiskView& view, MemberId self, uint64_t start_id,
                    storage::DiskBatch& first_write);

  // A synced write that others may come to count on. `done` runs on any thread.
  void Write(storage::Disk& disk, storage::DiskBatch batch, Task done);

  uint64_t start_id() const { return start_id_; }
  uint64_t synced_writes() const { return synced_; }
  proto::DiskHistory Current() const;

 private:
  proto::DiskHistory at_start_;
  uint64_t start_id_ = 0;
  // Writes must reach the disk in the order of their numbers.
  std::mutex mutex_;
  uint64_t queued_ = 0;
  std::atomic<uint64_t> synced_ = 0;
};

}  // namespace quorate::cluster
