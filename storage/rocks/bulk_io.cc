#include "storage/rocks/bulk_io.h"

#include <fcntl.h>

#include <algorithm>

#include "base/log.h"

namespace quorate::storage {
namespace {

constexpr size_t kLargestTransfer = 1 << 20;

// Appends `run`, whose extents follow each other closely, to `value`.
absl::Status ReadRun(const File& file, std::span<const Extent> run, std::string& value) {
  const uint64_t begin = run.front().offset / File::kDirectAlignment * File::kDirectAlignment;
  const uint64_t end = WholeBlocks(run.back().end());
  const DirectBuffer buffer(std::min(end - begin, kLargestTransfer));
  for (uint64_t offset = begin; offset < end; offset += buffer.size()) {
    const uint64_t stop = std::min(offset + buffer.size(), end);
    absl::Status read = file.ReadAt(offset, {buffer.data(), stop - offset});
    if (!read.ok()) return read;
    for (; !run.empty() && run.front().offset < stop; run = run.subspan(1)) {
      const uint64_t from = std::max<uint64_t>(run.front().offset, offset);
      value.append(buffer.data() + (from - offset), std::min(run.front().end(), stop) - from);
      if (run.front().end() > stop) break;
    }
  }
  return absl::OkStatus();
}

}  // namespace

BulkAppender::BulkAppender(BulkFiles& files, Room& room, uint32_t file_bytes)
    : files_(files), room_(room), file_bytes_(WholeBlocks(file_bytes)), buffer_(kLargestTransfer) {}

void BulkAppender::Append(std::string_view bytes, std::vector<Extent>& extents) {
  while (!bytes.empty()) {
    if (size_ == file_bytes_) Seal();
    if (!current_) current_ = files_.Begin();
    if (unwritten_.empty() || size_ == 0) unwritten_.push_back({*current_, size_});
    const std::string_view part = bytes.substr(0, file_bytes_ - size_);
    unwritten_.back().parts.push_back(part);
    AddExtent({current_->file, size_, static_cast<uint32_t>(part.size())}, extents);
    size_ += part.size();
    bytes.remove_prefix(part.size());
  }
}

absl::Status BulkAppender::Sync() {
  if (unwritten_.empty()) return absl::OkStatus();
  for (const Stretch& stretch : unwritten_) {
    const auto write = [&] { return Write(stretch); };
    absl::Status status = room_.Await([&] { return OpenFor(stretch); });
    if (status.ok()) status = room_.Await(write);
    if (status.ok()) status = room_.AwaitSync([&] { return open_->SyncData(); }, write);
    if (!status.ok()) return status;
  }
  unwritten_.clear();
  size_ = WholeBlocks(size_);
  files_.Grow(current_->file, size_);
  if (size_ == file_bytes_) SealIfWasteful(0);
  return absl::OkStatus();
}

void BulkAppender::SealIfWasteful(uint64_t bytes) {
  CHECK(unwritten_.empty());
  if (!current_ || files_.Waste(current_->file) < bytes) return;
  Seal();
  // A file that is open keeps its room when it is deleted.
  open_.reset();
}

void BulkAppender::Seal() {
  files_.Grow(current_->file, size_);
  files_.Seal(current_->file);
  current_.reset();
  size_ = 0;
}

absl::Status BulkAppender::OpenFor(const Stretch& stretch) {
  if (stretch.offset > 0) return absl::OkStatus();
  const bool is_new = stretch.target.is_new;
  absl::StatusOr<File> file = File::OpenDirect(files_.PathOf(stretch.target.file),
                                               is_new ? O_WRONLY | O_CREAT | O_TRUNC : O_WRONLY);
  if (!file.ok()) return file.status();
  open_.emplace(*std::move(file));
  return is_new ? File::SyncDirectory(files_.folder()) : absl::OkStatus();
}

absl::Status BulkAppender::Write(const Stretch& stretch) const {
  uint64_t offset = stretch.offset;
  size_t filled = 0;
  const auto drain = [&] {
    const size_t size = WholeBlocks(filled);
    std::fill(buffer_.data() + std::exchange(filled, 0), buffer_.data() + size, '\0');
    return open_->WriteAt(std::exchange(offset, offset + size), {buffer_.data(), size});
  };
  for (std::string_view part : stretch.parts) {
    while (!part.empty()) {
      const size_t copied = part.copy(buffer_.data() + filled, buffer_.size() - filled);
      part.remove_prefix(copied);
      filled += copied;
      if (filled < buffer_.size()) break;
      if (absl::Status written = drain(); !written.ok()) return written;
    }
  }
  return drain();
}

absl::StatusOr<std::string> ReadExtents(const BulkFiles& files, std::span<const Extent> extents) {
  size_t size = 0;
  for (const Extent& extent : extents) size += extent.size;
  std::string value;
  value.reserve(size);
  while (!extents.empty()) {
    size_t count = 1;
    while (count < extents.size() && FollowsClosely(extents[count - 1], extents[count])) ++count;
    const auto file = File::OpenDirect(files.PathOf(extents.front().file), O_RDONLY);
    absl::Status read = file.ok() ? ReadRun(*file, extents.first(count), value) : file.status();
    if (!read.ok()) return read;
    extents = extents.subspan(count);
  }
  return value;
}

}  // namespace quorate::storage
