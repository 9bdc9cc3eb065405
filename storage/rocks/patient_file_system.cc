#include "storage/rocks/patient_file_system.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/time.h"
#include "storage/rocks/file.h"
#include "storage/rocks/write_ahead_file.h"

namespace quorate::storage {
namespace {

constexpr Duration kLongestRetryPause{100};

}  // namespace

absl::Status Room::Await(absl::FunctionRef<absl::Status()> attempt) {
  absl::Status status = attempt();
  if (!absl::IsResourceExhausted(status)) return status;
  if (waiting_++ == 0) {
    LogError("the disk is full (", status.message(),
             "). Nothing is lost; free some space and the node will carry on");
  }
  for (Duration pause{1}; absl::IsResourceExhausted(status);
       pause = std::min(2 * pause, kLongestRetryPause)) {
    std::this_thread::sleep_for(pause);
    status = attempt();
  }
  if (--waiting_ == 0) LogInfo("the disk has room again");
  return status;
}

absl::Status Room::AwaitSync(absl::FunctionRef<absl::Status()> sync,
                             absl::FunctionRef<absl::Status()> rewrite) {
  bool is_first = true;
  return Await([&] {
    const absl::Status written = std::exchange(is_first, false) ? absl::OkStatus() : rewrite();
    return written.ok() ? sync() : written;
  });
}

namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

// A table, a blob file, the manifest or one of RocksDB's small files.
class PatientFile final : public rocksdb::FSWritableFile {
 public:
  PatientFile(File file, Room& room) : file_(std::move(file)), room_(room) {}

  using FSWritableFile::Append;
  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  IODebugContext* debug) override {
    for (std::string_view rest = data.ToStringView(); !rest.empty();) {
      if (unsynced_size_ == kMostUnsyncedBytes) {
        if (IOStatus synced = Sync(options, debug); !synced.ok()) return synced;
      }
      const std::string_view part = rest.substr(0, kMostUnsyncedBytes - unsynced_size_);
      const absl::Status written =
          room_.Await([&] { return file_.WriteAt(synced_size_ + unsynced_size_, part); });
      if (!written.ok()) return ToRocks(written);
      unsynced_size_ += part.copy(unsynced_.data() + unsynced_size_, part.size());
      rest.remove_prefix(part.size());
    }
    return IOStatus::OK();
  }

  IOStatus Flush(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return IOStatus::OK();
  }

  IOStatus RangeSync(uint64_t offset, uint64_t size, const IOOptions& /*options*/,
                     IODebugContext* /*debug*/) override {
    file_.StartWriteBack(offset, size);
    return IOStatus::OK();
  }

  IOStatus Sync(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    const absl::Status synced =
        room_.AwaitSync([&] { return file_.SyncData(); },
                        [&] {
                          return file_.WriteAt(synced_size_, {unsynced_.data(), unsynced_size_});
                        });
    synced_size_ += std::exchange(unsynced_size_, 0);
    return ToRocks(synced);
  }

  // RocksDB has synced a file that it relies on.
  IOStatus Close(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return IOStatus::OK();
  }

  uint64_t GetFileSize(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return synced_size_ + unsynced_size_;
  }

 private:
  const File file_;
  Room& room_;
  uint64_t synced_size_ = 0;
  const MappedBuffer unsynced_{kMostUnsyncedBytes};
  size_t unsynced_size_ = 0;
};

class PatientDirectory final : public rocksdb::FSDirectory {
 public:
  PatientDirectory(File directory, Room& room) : directory_(std::move(directory)), room_(room) {}

  // Unlike data, names are not dropped by a sync that fails, unless the whole file system is.
  IOStatus Fsync(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return ToRocks(room_.Await([&] { return directory_.Sync(); }));
  }

  IOStatus Close(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return IOStatus::OK();
  }

 private:
  const File directory_;
  Room& room_;
};

}  // namespace

IOStatus ToRocks(const absl::Status& status) {
  if (status.ok()) return IOStatus::OK();
  return IOStatus::IOError(std::string_view(status.message().data(), status.message().size()));
}

IOStatus PatientFileSystem::NewWritableFile(const std::string& name,
                                            const rocksdb::FileOptions& /*options*/,
                                            std::unique_ptr<rocksdb::FSWritableFile>* result,
                                            IODebugContext* /*debug*/) {
  if (name.ends_with(".log")) return CreateWriteAheadFile(name, room_, *result);
  return ToRocks(room_.Await([&] {
    absl::StatusOr<File> file = File::Open(name, O_WRONLY | O_CREAT | O_TRUNC);
    if (!file.ok()) return file.status();
    *result = std::make_unique<PatientFile>(*std::move(file), room_);
    return absl::OkStatus();
  }));
}

IOStatus PatientFileSystem::NewDirectory(const std::string& name, const IOOptions& /*options*/,
                                         std::unique_ptr<rocksdb::FSDirectory>* result,
                                         IODebugContext* /*debug*/) {
  absl::StatusOr<File> directory = File::Open(name, O_RDONLY | O_DIRECTORY);
  if (!directory.ok()) return ToRocks(directory.status());
  *result = std::make_unique<PatientDirectory>(*std::move(directory), room_);
  return IOStatus::OK();
}

IOStatus PatientFileSystem::CreateDirIfMissing(const std::string& name,
                                               const IOOptions& /*options*/,
                                               IODebugContext* /*debug*/) {
  return ToRocks(room_.Await([&] {
    if (::mkdir(name.c_str(), 0755) == 0 || errno == EEXIST) return absl::OkStatus();
    return FileError("create", name, errno);
  }));
}

IOStatus PatientFileSystem::RenameFile(const std::string& from, const std::string& to,
                                       const IOOptions& /*options*/, IODebugContext* /*debug*/) {
  return ToRocks(room_.Await([&] {
    if (std::rename(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
    return FileError("rename", from, errno);
  }));
}

IOStatus PatientFileSystem::LockFile(const std::string& name, const IOOptions& options,
                                     rocksdb::FileLock** lock, IODebugContext* debug) {
  const absl::Status made =
      room_.Await([&] { return File::Open(name, O_RDWR | O_CREAT).status(); });
  return made.ok() ? target()->LockFile(name, options, lock, debug) : ToRocks(made);
}

rocksdb::FileOptions PatientFileSystem::OptimizeForLogWrite(
    const rocksdb::FileOptions& options, const rocksdb::DBOptions& database) const {
  rocksdb::FileOptions optimized = target()->OptimizeForLogWrite(options, database);
  // The file has a buffer of its own, and RocksDB's would mean a second copy.
  optimized.writable_file_max_buffer_size = 4096;
  return optimized;
}

}  // namespace quorate::storage
