#include "storage/rocks/write_ahead_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "base/log.h"
#include "storage/rocks/file.h"
#include "storage/rocks/patient_file_system.h"

namespace quorate::storage {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

constexpr size_t kBlock = File::kDirectAlignment;
constexpr size_t kLargestWrite = 1 << 20;
// RocksDB takes fewer zeros than this, at the end of a file, for a torn record.
constexpr size_t kLeastPadding = 16;
// Zeroing ahead of a larger write would cost more than it saves.
constexpr size_t kSmallWrite = 32 << 10;
constexpr size_t kMostZeroedAhead = 256 << 10;

class WriteAheadFile final : public rocksdb::FSWritableFile {
 public:
  WriteAheadFile(File file, Room& room) : file_(std::move(file)), room_(room) {}

  using FSWritableFile::Append;
  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  IODebugContext* debug) override {
    for (std::string_view rest = data.ToStringView(); !rest.empty();) {
      const size_t end = std::min(finished_ + kLargestWrite, kMostUnsyncedBytes);
      CHECK(finished_ <= buffered_ && buffered_ <= end);
      const size_t copied = rest.copy(buffer_.data() + buffered_, end - buffered_);
      rest.remove_prefix(copied);
      buffered_ += copied;
      has_unwritten_ = true;
      if (buffered_ < end) break;
      IOStatus written = end == kMostUnsyncedBytes ? Sync(options, debug) : WriteBuffer();
      if (!written.ok()) return written;
    }
    return IOStatus::OK();
  }

  // What has not been synced may be lost with the process, as with the power.
  IOStatus Flush(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return IOStatus::OK();
  }

  IOStatus Sync(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    if (IOStatus written = WriteBuffer(); !written.ok()) return written;
    CHECK(!has_unwritten_ && buffered_ - finished_ < kBlock);
    const absl::Status synced =
        room_.AwaitSync([&] { return file_.SyncData(); }, [&] { return WriteFrom(0); });
    char* const bytes = buffer_.data();
    if (finished_ > 0) std::copy(bytes + finished_, bytes + buffered_, bytes);
    buffer_offset_ += finished_;
    buffered_ -= std::exchange(finished_, 0);
    return ToRocks(synced);
  }

  IOStatus Close(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return WriteBuffer();
  }

  uint64_t GetFileSize(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return buffer_offset_ + buffered_;
  }

 private:
  IOStatus WriteBuffer() {
    if (!std::exchange(has_unwritten_, false)) return IOStatus::OK();
    const absl::Status written = room_.Await([&] { return WriteFrom(finished_); });
    // The last block is not full, and will be written again.
    finished_ = buffered_ / kBlock * kBlock;
    return ToRocks(written);
  }

  absl::Status WriteFrom(size_t begin) {
    size_t end = WholeBlocks(buffered_ + kLeastPadding);
    if (buffer_offset_ + end > file_size_ && end - begin <= kSmallWrite) {
      end += std::min<uint64_t>(WholeBlocks((buffer_offset_ + begin) / 4), kMostZeroedAhead);
    }
    // Only some file systems refuse a direct write that is not aligned.
    CHECK(buffer_offset_ % kBlock == 0 && begin % kBlock == 0 && end % kBlock == 0);
    CHECK(begin <= buffered_ && end <= buffer_.size());
    char* const bytes = buffer_.data();
    std::fill(bytes + buffered_, bytes + end, '\0');
    absl::Status written = file_.WriteAt(buffer_offset_ + begin, {bytes + begin, end - begin});
    if (written.ok()) file_size_ = std::max(file_size_, buffer_offset_ + end);
    return written;
  }

  const File file_;
  Room& room_;
  // Every block that has changed since the last sync. Its first `finished_` bytes are written.
  const MappedBuffer buffer_{kMostUnsyncedBytes + kBlock + kMostZeroedAhead};
  uint64_t buffer_offset_ = 0;
  size_t finished_ = 0;
  size_t buffered_ = 0;
  bool has_unwritten_ = false;
  uint64_t file_size_ = 0;
};

}  // namespace

IOStatus CreateWriteAheadFile(const std::string& name, Room& room,
                              std::unique_ptr<rocksdb::FSWritableFile>& result) {
  return ToRocks(room.Await([&] {
    absl::StatusOr<File> file = File::OpenDirect(name, O_WRONLY | O_CREAT | O_TRUNC);
    if (!file.ok()) return file.status();
    result = std::make_unique<WriteAheadFile>(*std::move(file), room);
    return absl::OkStatus();
  }));
}

}  // namespace quorate::storage
