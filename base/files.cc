#include "base/files.h"

#include <array>
#include <cerrno>
#include <fstream>

#include "absl/strings/strip.h"
#include "base/log.h"

namespace quorate {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, size_t limit) {
  std::ifstream file(path, std::ios::binary);
  std::string contents;
  std::array<char, 16 << 10> chunk{};
  // Asking for the size would not do for a pipe.
  while (file && contents.size() <= limit) {
    file.read(chunk.data(), chunk.size());
    contents.append(chunk.data(), file.gcount());
  }
  if (!file.is_open() || file.bad()) {
    return absl::ErrnoToStatus(errno, Text("cannot read ", path.string()));
  }
  if (contents.size() > limit) {
    return absl::InvalidArgumentError(Text(path.string(), " is longer than ", limit, " bytes"));
  }
  return contents;
}

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path, size_t limit) {
  const absl::StatusOr<std::string> contents = ReadFile(path, limit);
  if (!contents.ok()) return contents.status();
  if (contents->starts_with("\xff\xfe") || contents->starts_with("\xfe\xff")) {
    return absl::InvalidArgumentError(Text(path.string(), " is UTF-16. Save it as UTF-8"));
  }
  return std::string(absl::StripPrefix(*contents, "\xef\xbb\xbf"));
}

}  // namespace quorate
