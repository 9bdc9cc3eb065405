#pragma once

#include <rocksdb/file_system.h>

#include <atomic>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"

namespace quorate::storage {

// Makes RocksDB wait while the disk is full, instead of failing half way through a write. Room for
// each append is reserved first, which unlike the append itself can be tried again.
class PatientFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  PatientFileSystem() : FileSystemWrapper(FileSystem::Default()) {}

  const char* Name() const override { return "PatientFileSystem"; }

  rocksdb::IOStatus NewWritableFile(const std::string& name, const rocksdb::FileOptions& options,
                                    std::unique_ptr<rocksdb::FSWritableFile>* result,
                                    rocksdb::IODebugContext* debug) override;

  rocksdb::FileOptions OptimizeForLogWrite(const rocksdb::FileOptions& options,
                                           const rocksdb::DBOptions& database) const override;

  // Repeats `attempt` for as long as it fails for lack of space.
  rocksdb::IOStatus WithRoom(const std::string& name,
                             absl::FunctionRef<rocksdb::IOStatus()> attempt);

  bool IsWaitingForRoom() const { return waiting_ > 0; }

 private:
  std::atomic<int> waiting_ = 0;
};

}  // namespace quorate::storage
