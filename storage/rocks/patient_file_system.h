#pragma once

#include <rocksdb/file_system.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace quorate::storage {

// Waits out a full disk: one that has no blocks or inodes left, or is over its quota. Thread-safe.
class Room {
 public:
  // Repeats `attempt` for as long as it returns ResourceExhausted.
  absl::Status Await(absl::FunctionRef<absl::Status()> attempt);

  // A sync that fails may drop what it could not store, and the next would then succeed with
  // nothing to do. So before each further `sync`, `rewrite` must write all since the last good one.
  absl::Status AwaitSync(absl::FunctionRef<absl::Status()> sync,
                         absl::FunctionRef<absl::Status()> rewrite);

  bool is_awaited() const { return waiting_ > 0; }

 private:
  std::atomic<int> waiting_ = 0;
};

// A file keeps what it has not synced in memory, for Room::AwaitSync(). It syncs at this much.
inline constexpr size_t kMostUnsyncedBytes = 8 << 20;

rocksdb::IOStatus ToRocks(const absl::Status& status);

// Makes RocksDB wait while the disk is full. It takes over each operation that needs room, because
// RocksDB's own cannot be repeated after a partial write, and do not know a full quota.
class PatientFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  explicit PatientFileSystem(Room& room) : FileSystemWrapper(FileSystem::Default()), room_(room) {}

  const char* Name() const override { return "PatientFileSystem"; }

  rocksdb::IOStatus NewWritableFile(const std::string& name, const rocksdb::FileOptions& options,
                                    std::unique_ptr<rocksdb::FSWritableFile>* result,
                                    rocksdb::IODebugContext* debug) override;
  rocksdb::IOStatus NewDirectory(const std::string& name, const rocksdb::IOOptions& options,
                                 std::unique_ptr<rocksdb::FSDirectory>* result,
                                 rocksdb::IODebugContext* debug) override;
  rocksdb::IOStatus CreateDirIfMissing(const std::string& name, const rocksdb::IOOptions& options,
                                       rocksdb::IODebugContext* debug) override;
  rocksdb::IOStatus RenameFile(const std::string& from, const std::string& to,
                               const rocksdb::IOOptions& options,
                               rocksdb::IODebugContext* debug) override;
  rocksdb::IOStatus LockFile(const std::string& name, const rocksdb::IOOptions& options,
                             rocksdb::FileLock** lock, rocksdb::IODebugContext* debug) override;

  rocksdb::FileOptions OptimizeForLogWrite(const rocksdb::FileOptions& options,
                                           const rocksdb::DBOptions& database) const override;

 private:
  Room& room_;
};

}  // namespace quorate::storage
