#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "absl/status/status.h"
#include "base/ids.h"
#include "base/loop.h"
#include "proto/witness.pb.h"
#include "storage/disk.h"

// Two accounts of one disk must be of one line: one continues the other. A disk that was put back
// to an older copy starts a second line. Every history here has at least one start.

namespace quorate::cluster {

enum class Kinship : uint8_t {
  kOneLine,
  kApart,  // they share no start, and nothing shows that they are not one line
  kForked,
};

Kinship Compare(const proto::DiskHistory& one, const proto::DiskHistory& other);

// Of two that have forked: whether `line` has synced anything that `other` lacks.
bool HasWrittenSinceFork(const proto::DiskHistory& line, const proto::DiskHistory& other);

// Adds a start, and forgets the oldest if there are many. Here `history` may be empty.
void AddStart(proto::DiskHistory& history, uint64_t id);

// Raises the count of the last start's writes, and returns whether it rose.
bool NoteWrites(proto::DiskHistory& history, uint64_t writes);

inline const proto::DiskHistory::Start& LastStart(const proto::DiskHistory& history) {
  return *history.starts().rbegin();
}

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
