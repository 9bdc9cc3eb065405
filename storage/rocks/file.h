#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace quorate::storage {

// An open file or directory. An error's message names the action, the path and the cause.
class File {
 public:
  static constexpr size_t kDirectAlignment = 4096;

  // `flags` are those of open(2). A missing file is NotFound.
  static absl::StatusOr<File> Open(const std::filesystem::path& path, int flags);

  // Makes a file that holds `contents`, and syncs it.
  static absl::Status Create(const std::filesystem::path& path, std::string_view contents);

  // Its reads and writes bypass the page cache, if its file system can do that. Their offsets,
  // sizes and addresses must be multiples of kDirectAlignment.
  static absl::StatusOr<File> OpenDirect(const std::filesystem::path& path, int flags);

  // Returns at most the first `limit` bytes of a file.
  static absl::StatusOr<std::string> Read(const std::filesystem::path& path, size_t limit);

  static absl::Status SyncDirectory(const std::filesystem::path& path);

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  File& operator=(File&&) = delete;
  ~File();

  // Returns how many of `bytes` it has filled.
  absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<char> bytes) const;
  // Returns ResourceExhausted if the disk is full, and may then be repeated.
  absl::Status WriteAt(uint64_t offset, std::string_view bytes) const;
  // Takes room for `size` bytes without writing them.
  absl::Status Allocate(uint64_t size) const;
  // After ResourceExhausted, all that was written since the last sync may be gone.
  absl::Status Sync() const;
  absl::Status SyncData() const;
  // Only a hint. A failure shows in the next sync.
  void StartWriteBack(uint64_t offset, uint64_t size) const;

  // Holds the lock until the file is closed. Returns Unavailable if another holds it.
  absl::Status TryLock() const;

 private:
  File(int descriptor, std::filesystem::path path)
      : descriptor_(descriptor), path_(std::move(path)) {}

  int descriptor_;
  std::filesystem::path path_;
};

constexpr uint64_t WholeBlocks(uint64_t bytes) {
  return (bytes + File::kDirectAlignment - 1) / File::kDirectAlignment * File::kDirectAlignment;
}

// Memory for a direct read or write. `size` is of whole blocks.
class DirectBuffer {
 public:
  // The allocator's own aligned blocks are seldom used again, and would pile up.
  explicit DirectBuffer(size_t size)
      : bytes_(std::make_unique_for_overwrite<char[]>(size + File::kDirectAlignment)),
        size_(size) {}

  char* data() const {
    return bytes_.get() + (-reinterpret_cast<uintptr_t>(bytes_.get()) % File::kDirectAlignment);
  }
  size_t size() const { return size_; }

 private:
  std::unique_ptr<char[]> bytes_;
  size_t size_;
};

// A large buffer that takes memory only where it has been written, and gives all of that back. The
// allocator would keep one for each of RocksDB's threads. It begins at a block's boundary.
class MappedBuffer {
 public:
  explicit MappedBuffer(size_t size);
  MappedBuffer(const MappedBuffer&) = delete;
  MappedBuffer& operator=(const MappedBuffer&) = delete;
  ~MappedBuffer();

  char* data() const { return static_cast<char*>(bytes_); }
  size_t size() const { return size_; }

 private:
  void* const bytes_;
  const size_t size_;
};

absl::Status FileError(std::string_view action, const std::filesystem::path& path, int error);

}  // namespace quorate::storage
