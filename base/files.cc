#include "base/files.h"

#include <array>
#include <cerrno>
#include <fstream>
#include <iostream>

#include "absl/strings/strip.h"
#include "base/log.h"

namespace quorate {
namespace {

absl::StatusOr<std::string> ReadAll(std::istream& in, const std::string& name, size_t limit) {
  const bool is_open = in.good();
  std::string contents;
  std::array<char, 16 << 10> chunk{};
  // Asking for the size would not do for a pipe.
  while (in && contents.size() <= limit) {
    in.read(chunk.data(), chunk.size());
    contents.append(chunk.data(), in.gcount());
  }
  if (!is_open || in.bad()) return absl::ErrnoToStatus(errno, Text("cannot read ", name));
  if (contents.size() > limit) {
    return absl::InvalidArgumentError(Text(name, " is longer than ", limit, " bytes"));
  }
  return contents;
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, size_t limit) {
  std::ifstream file(path, std::ios::binary);
  return ReadAll(file, path.string(), limit);
}

absl::StatusOr<std::string> ReadStandardInput(size_t limit) {
  return ReadAll(std::cin, "standard input", limit);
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
