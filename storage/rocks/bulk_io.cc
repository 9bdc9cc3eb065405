#include "storage/rocks/bulk_io.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "base/log.h"

namespace quorate::storage {
namespace {

constexpr size_t kLargestTransfer = 1 << 20;

}  // namespace

BulkAppender::BulkAppender(BulkFiles& files, Room& room, Crew& crew, uint32_t file_bytes)
    : files_(files), room_(room), crew_(crew), file_bytes_(WholeBlocks(file_bytes)) {
  while (buffers_.size() < crew.size()) buffers_.emplace_back(kLargestTransfer);
}

void BulkAppender::Append(std::string_view bytes, std::vector<Extent>& extents) {
  while (!bytes.empty()) {
    if (size_ == file_bytes_) Seal();
    if (!current_) current_ = files_.Begin(file_bytes_);
    if (unwritten_.empty() || size_ == 0) unwritten_.push_back({*current_, size_});
    const std::string_view part = bytes.substr(0, file_bytes_ - size_);
    unwritten_.back().parts.push_back(part);
    unwritten_.back().size += part.size();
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
  std::vector<absl::Status> outcomes(crew_.HandsFor(stretch.size));
  const size_t share = WholeBlocks((stretch.size + outcomes.size() - 1) / outcomes.size());
  crew_.Run(outcomes.size(), [&](size_t hand) {
    outcomes[hand] = WriteShare(stretch, hand * share, (hand + 1) * share, buffers_[hand]);
  });
  const auto failure = std::ranges::find(outcomes, false, &absl::Status::ok);
  return failure != outcomes.end() ? *failure : absl::OkStatus();
}

absl::Status BulkAppender::WriteShare(const Stretch& stretch, size_t begin, size_t end,
                                      const DirectBuffer& buffer) const {
  uint64_t offset = stretch.offset + begin;
  size_t filled = 0;
  const auto drain = [&] {
    const size_t size = WholeBlocks(filled);
    std::fill(buffer.data() + std::exchange(filled, 0), buffer.data() + size, '\0');
    return open_->WriteAt(std::exchange(offset, offset + size), {buffer.data(), size});
  };
  size_t passed = 0;
  for (std::string_view part : stretch.parts) {
    const size_t start = std::exchange(passed, passed + part.size());
    if (passed <= begin || start >= end) continue;
    part = part.substr(0, end - start).substr(std::max(begin, start) - start);
    while (!part.empty()) {
      const size_t copied = part.copy(buffer.data() + filled, buffer.size() - filled);
      part.remove_prefix(copied);
      filled += copied;
      if (filled < buffer.size()) break;
      if (absl::Status written = drain(); !written.ok()) return written;
    }
  }
  return drain();
}

absl::StatusOr<std::vector<SharedBytes>> ReadExtents(const BulkFiles& files,
                                                     std::span<const Extent> extents) {
  std::vector<SharedBytes> parts;
  parts.reserve(extents.size());
  std::optional<File> file;
  for (FileNumber open = 0; !extents.empty();) {
    const Extent first = extents.front();
    size_t count = 1;
    while (count < extents.size() && FollowsClosely(extents[count - 1], extents[count])) ++count;
    if (std::exchange(open, first.file) != first.file) {
      absl::StatusOr<File> opened = File::OpenDirect(files.PathOf(first.file), O_RDONLY);
      if (!opened.ok()) return opened.status();
      file.emplace(*std::move(opened));
    }

    const uint32_t begin = first.offset / File::kDirectAlignment * File::kDirectAlignment;
    const size_t size = extents[count - 1].end() - begin;
    // Of a few sizes, so that the allocator can use each again.
    const auto buffer = std::make_shared<const DirectBuffer>(std::bit_ceil(WholeBlocks(size)));
    const absl::StatusOr<size_t> read = file->ReadAt(begin, {buffer->data(), WholeBlocks(size)});
    if (!read.ok()) return read.status();
    if (*read < size)
      return absl::DataLossError(Text(files.PathOf(first.file).string(), " ends too soon"));
    for (const Extent& extent : extents.first(count))
      parts.emplace_back(buffer,
                         std::string_view(buffer->data() + (extent.offset - begin), extent.size));
    extents = extents.subspan(count);
  }
  return parts;
}

absl::StatusOr<std::string> BulkReader::Read(std::span<const Extent> extents) {
  size_t size = 0;
  for (const Extent& extent : extents) size += extent.size;
  std::string value;
  value.reserve(size);
  for (; !extents.empty(); extents = extents.subspan(1)) {
    for (Extent rest = extents.front(); rest.size > 0;) {
      if (rest.file != window_.file || rest.offset < window_.offset ||
          rest.offset >= window_.end()) {
        if (absl::Status read = MoveWindow(rest, extents.subspan(1)); !read.ok()) return read;
      }
      const uint32_t taken = std::min(rest.end(), window_.end()) - rest.offset;
      value.append(buffer_.data() + (rest.offset - window_.offset), taken);
      rest.offset += taken;
      rest.size -= taken;
    }
  }
  return value;
}

absl::Status BulkReader::MoveWindow(const Extent& wanted, std::span<const Extent> later) {
  const uint32_t begin = wanted.offset / File::kDirectAlignment * File::kDirectAlignment;
  const Extent* last = &wanted;
  for (const Extent& next : later) {
    if (!FollowsClosely(*last, next) || last->end() - begin >= kLargestTransfer) break;
    last = &next;
  }
  const uint64_t ahead = FollowsClosely(window_, wanted) ? uint64_t{2} * window_.size : 0;
  const size_t size = WholeBlocks(std::min(std::max(last->end() - begin, ahead), kLargestTransfer));
  if (buffer_.size() < size) buffer_ = DirectBuffer(size);

  if (std::exchange(window_, {}).file != wanted.file) {
    absl::StatusOr<File> file = File::OpenDirect(files_.PathOf(wanted.file), O_RDONLY);
    if (!file.ok()) return file.status();
    file_.emplace(*std::move(file));
  }
  const absl::StatusOr<size_t> read = file_->ReadAt(begin, {buffer_.data(), size});
  if (!read.ok()) return read.status();
  window_ = {wanted.file, begin, static_cast<uint32_t>(*read)};
  if (window_.end() > wanted.offset) return absl::OkStatus();
  return absl::DataLossError(Text(files_.PathOf(wanted.file).string(), " ends too soon"));
}

}  // namespace quorate::storage
