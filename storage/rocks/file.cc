#include "storage/rocks/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/log.h"

namespace quorate::storage {

absl::Status FileError(std::string_view action, const std::filesystem::path& path, int error) {
  return absl::ErrnoToStatus(error, Text("cannot ", action, " ", path.string()));
}

absl::StatusOr<File> File::Open(const std::filesystem::path& path, int flags) {
  const int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0644);
  if (descriptor < 0) return FileError("open", path, errno);
  return File(descriptor, path);
}

absl::Status File::Create(const std::filesystem::path& path, std::string_view contents) {
  const auto file = Open(path, O_WRONLY | O_CREAT | O_TRUNC);
  if (!file.ok()) return file.status();
  const absl::Status written = file->WriteAt(0, contents);
  return written.ok() ? file->Sync() : written;
}

absl::StatusOr<File> File::OpenDirect(const std::filesystem::path& path, int flags) {
  absl::StatusOr<File> file = Open(path, flags);
  if (file.ok()) ::fcntl(file->descriptor_, F_SETFL, O_DIRECT);
  return file;
}

absl::StatusOr<std::string> File::Read(const std::filesystem::path& path, size_t limit) {
  const auto file = Open(path, O_RDONLY);
  if (!file.ok()) return file.status();
  std::string contents(limit, '\0');
  const absl::StatusOr<size_t> size = file->ReadAt(0, contents);
  if (!size.ok()) return size.status();
  contents.resize(*size);
  return contents;
}

absl::Status File::SyncDirectory(const std::filesystem::path& path) {
  const auto directory = Open(path, O_RDONLY | O_DIRECTORY);
  return directory.ok() ? directory->Sync() : directory.status();
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

absl::StatusOr<size_t> File::ReadAt(uint64_t offset, std::span<char> bytes) const {
  const ssize_t size = ::pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
  if (size < 0) return FileError("read", path_, errno);
  return size;
}

absl::Status File::WriteAt(uint64_t offset, std::string_view bytes) const {
  // After a short write, the next one tells the cause.
  while (!bytes.empty()) {
    const ssize_t written =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written <= 0) return FileError("write", path_, written < 0 ? errno : ENOSPC);
    bytes.remove_prefix(written);
    offset += written;
  }
  return absl::OkStatus();
}

absl::Status File::SyncData() const {
  return ::fdatasync(descriptor_) == 0 ? absl::OkStatus() : FileError("sync", path_, errno);
}

absl::Status File::Allocate(uint64_t size) const {
  if (::fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) == 0) return absl::OkStatus();
  return FileError("allocate room in", path_, errno);
}

absl::Status File::Sync() const {
  return ::fsync(descriptor_) == 0 ? absl::OkStatus() : FileError("sync", path_, errno);
}

void File::StartWriteBack(uint64_t offset, uint64_t size) const {
  ::sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size),
                    SYNC_FILE_RANGE_WRITE);
}

absl::Status File::TryLock() const {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return absl::OkStatus();
  return FileError("lock", path_, errno);
}

MappedBuffer::MappedBuffer(size_t size)
    : bytes_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
      size_(size) {
  CHECK(bytes_ != MAP_FAILED);
}

MappedBuffer::~MappedBuffer() { munmap(bytes_, size_); }

}  // namespace quorate::storage
