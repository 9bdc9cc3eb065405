#include "storage/rocks/write_ahead_file.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "storage/rocks/file.h"

namespace quorate::storage {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

constexpr size_t kBlock = File::kDirectAlignment;
constexpr size_t kBufferBytes = 1 << 20;
// RocksDB takes fewer zeros than this, at the end of a file, for a torn record.
constexpr size_t kLeastPadding = 16;
// Zeroing ahead of a larger write would cost more than it saves.
constexpr size_t kSmallWrite = 32 << 10;
constexpr size_t kMostZeroedAhead = 256 << 10;

constexpr size_t WholeBlocks(size_t bytes) { return (bytes + kBlock - 1) / kBlock * kBlock; }

IOStatus ToRocks(const absl::Status& status) {
  if (status.ok()) return IOStatus::OK();
  const std::string_view message(status.message().data(), status.message().size());
  return absl::IsResourceExhausted(status) ? IOStatus::NoSpace(message)
                                           : IOStatus::IOError(message);
}

class WriteAheadFile final : public rocksdb::FSWritableFile {
 public:
  WriteAheadFile(File file, std::string name, PatientFileSystem& system)
      : file_(std::move(file)), name_(std::move(name)), system_(system) {}

  using FSWritableFile::Append;
  IOStatus Append(const rocksdb::Slice& data, const IOOptions& /*options*/,
                  IODebugContext* /*debug*/) override {
    for (std::string_view rest = data.ToStringView(); !rest.empty();) {
      const size_t copied = rest.copy(&buffer_->bytes[buffered_], kBufferBytes - buffered_);
      rest.remove_prefix(copied);
      buffered_ += copied;
      has_unwritten_ = true;
      if (buffered_ < kBufferBytes) break;
      if (IOStatus written = WriteBuffer(); !written.ok()) return written;
    }
    return IOStatus::OK();
  }

  // What has not been synced may be lost with the process, as with the power.
  IOStatus Flush(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return IOStatus::OK();
  }

  IOStatus Sync(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    const IOStatus written = WriteBuffer();
    return written.ok() ? ToRocks(file_.SyncData()) : written;
  }

  IOStatus Close(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return WriteBuffer();
  }

  uint64_t GetFileSize(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return buffer_offset_ + buffered_;
  }

 private:
  struct alignas(kBlock) Buffer {
    std::array<char, kBufferBytes + kBlock + kMostZeroedAhead> bytes;
  };

  IOStatus WriteBuffer() {
    if (!std::exchange(has_unwritten_, false)) return IOStatus::OK();
    size_t size = WholeBlocks(buffered_ + kLeastPadding);
    if (buffer_offset_ + size > file_size_ && size <= kSmallWrite) {
      size += std::min<uint64_t>(WholeBlocks(buffer_offset_ / 4), kMostZeroedAhead);
    }
    char* const bytes = buffer_->bytes.data();
    std::fill(bytes + buffered_, bytes + size, '\0');
    IOStatus written = system_.WithRoom(name_, [&] {
      return ToRocks(file_.WriteAt(buffer_offset_, {bytes, size}));
    });
    file_size_ = std::max(file_size_, buffer_offset_ + size);

    // The last block is not full, and will be written again.
    const size_t finished = buffered_ / kBlock * kBlock;
    if (finished > 0) std::copy(bytes + finished, bytes + buffered_, bytes);
    buffer_offset_ += finished;
    buffered_ -= finished;
    return written;
  }

  const File file_;
  const std::string name_;
  PatientFileSystem& system_;
  const std::unique_ptr<Buffer> buffer_ = std::make_unique_for_overwrite<Buffer>();
  uint64_t buffer_offset_ = 0;
  size_t buffered_ = 0;
  bool has_unwritten_ = false;
  uint64_t file_size_ = 0;
};

}  // namespace

IOStatus CreateWriteAheadFile(const std::string& name, PatientFileSystem& system,
                              std::unique_ptr<rocksdb::FSWritableFile>& result) {
  return system.WithRoom(name, [&] {
    absl::StatusOr<File> file = File::CreateDirect(name);
    if (!file.ok()) return ToRocks(file.status());
    result = std::make_unique<WriteAheadFile>(*std::move(file), name, system);
    return IOStatus::OK();
  });
}

}  // namespace quorate::storage
