#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "storage/rocks/file.h"

namespace quorate::storage {

// A RocksDB sequence number up to which writes are known to have been synced, kept in a file of its
// own. It tells a torn last write, which lies above the mark, from damage, which reaches below it.
//
// The mark is raised only after a sync, so any value that survives is true and it needs no sync on
// the path of a write. The file holds the number and a hash of it, as eight big-endian bytes each.
class SyncMark {
 public:
  static absl::Status Create(const std::filesystem::path& store);
  static absl::StatusOr<std::unique_ptr<SyncMark>> Open(const std::filesystem::path& store);

  SyncMark(File file, uint64_t sequence) : file_(std::move(file)), sequence_(sequence) {}

  uint64_t sequence() const { return sequence_; }

  // Call it from one thread at a time.
  absl::Status Raise(uint64_t sequence);

  // Makes the present value survive a power cut, unless the disk is full. Thread-safe.
  absl::Status Sync();

 private:
  File file_;
  uint64_t sequence_;
  std::atomic<bool> changed_ = false;
};

}  // namespace quorate::storage
