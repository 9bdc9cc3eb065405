#include "storage/rocks/patient_file_system.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "base/log.h"
#include "storage/rocks/write_ahead_file.h"

namespace quorate::storage {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

constexpr auto kRetryInterval = std::chrono::milliseconds(100);
constexpr uint64_t kSmallestReservation = 64 << 10;
constexpr uint64_t kLargestReservation = 4 << 20;

class PatientFile final : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  PatientFile(std::unique_ptr<FSWritableFile> file, std::string name, PatientFileSystem& system)
      : FSWritableFileOwnerWrapper(std::move(file)), name_(std::move(name)), system_(system) {}

  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  IODebugContext* debug) override {
    size_ += data.size();
    if (size_ > reserved_) {
      const uint64_t end = size_ + std::clamp(size_, kSmallestReservation, kLargestReservation);
      // Some file systems cannot reserve. Any other failure shows in the append.
      system_.WithRoom(name_, [&] { return Allocate(reserved_, end - reserved_, options, debug); })
          .PermitUncheckedError();
      reserved_ = end;
    }
    return target()->Append(data, options, debug);
  }

  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  const rocksdb::DataVerificationInfo& /*checksum*/,
                  IODebugContext* debug) override {
    return Append(data, options, debug);
  }

  // RocksDB's own reservations are larger, and it ignores their failure.
  void PrepareWrite(size_t /*offset*/, size_t /*size*/, const IOOptions& /*options*/,
                    IODebugContext* /*debug*/) override {}

  IOStatus Close(const IOOptions& options, IODebugContext* debug) override {
    // Gives back what was reserved and not used.
    target()->Truncate(size_, options, debug).PermitUncheckedError();
    return target()->Close(options, debug);
  }

 private:
  std::string name_;
  PatientFileSystem& system_;
  uint64_t size_ = 0;
  uint64_t reserved_ = 0;
};

}  // namespace

IOStatus PatientFileSystem::NewWritableFile(const std::string& name,
                                            const rocksdb::FileOptions& options,
                                            std::unique_ptr<rocksdb::FSWritableFile>* result,
                                            IODebugContext* debug) {
  if (name.ends_with(".log")) return CreateWriteAheadFile(name, *this, *result);
  std::unique_ptr<rocksdb::FSWritableFile> file;
  IOStatus status =
      WithRoom(name, [&] { return target()->NewWritableFile(name, options, &file, debug); });
  if (status.ok()) *result = std::make_unique<PatientFile>(std::move(file), name, *this);
  return status;
}

rocksdb::FileOptions PatientFileSystem::OptimizeForLogWrite(
    const rocksdb::FileOptions& options, const rocksdb::DBOptions& database) const {
  rocksdb::FileOptions optimized = target()->OptimizeForLogWrite(options, database);
  // The file has a buffer of its own, and RocksDB's would mean a second copy.
  optimized.writable_file_max_buffer_size = 4096;
  return optimized;
}

IOStatus PatientFileSystem::WithRoom(const std::string& name,
                                     absl::FunctionRef<IOStatus()> attempt) {
  IOStatus status = attempt();
  if (!status.IsNoSpace()) return status;
  if (waiting_++ == 0) {
    LogError("the disk is full: ", name,
             " cannot grow. Nothing is lost; free some space and the node will carry on");
  }
  while (status.IsNoSpace()) {
    std::this_thread::sleep_for(kRetryInterval);
    status = attempt();
  }
  if (--waiting_ == 0) LogInfo("the disk has room again");
  return status;
}

}  // namespace quorate::storage
