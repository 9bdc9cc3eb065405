#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace quorate::storage {

// An open file or directory. An error's message names the action, the path and the cause.
class File {
 public:
  // `flags` are those of open(2). A missing file is NotFound.
  static absl::StatusOr<File> Open(const std::filesystem::path& path, int flags);

  // Makes a file that holds `contents`, and syncs it.
  static absl::Status Create(const std::filesystem::path& path, std::string_view contents);

  // Returns at most the first `limit` bytes of a file.
  static absl::StatusOr<std::string> Read(const std::filesystem::path& path, size_t limit);

  static absl::Status SyncDirectory(const std::filesystem::path& path);

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  File& operator=(File&&) = delete;
  ~File();

  absl::Status WriteAtStart(std::string_view bytes) const;
  absl::Status Sync() const;

  // Holds the lock until the file is closed. Returns Unavailable if another holds it.
  absl::Status TryLock() const;

 private:
  File(int descriptor, std::filesystem::path path)
      : descriptor_(descriptor), path_(std::move(path)) {}

  int descriptor_;
  std::filesystem::path path_;
};

absl::Status FileError(std::string_view action, const std::filesystem::path& path, int error);

}  // namespace quorate::storage
