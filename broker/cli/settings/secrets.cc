#include "broker/cli/settings/secrets.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "broker/cli/settings/values.h"
#include "raft/grpc/grpc_network.h"

namespace quorate::cli {
namespace {

constexpr size_t kLongestSecretFile = 4096;
constexpr ptrdiff_t kShortestSecret = 16;

// It counts characters, which in UTF-8 are the bytes that continue no other.
bool IsTooShort(const std::string& secret) {
  return std::ranges::count_if(secret, [](char byte) { return (byte & 0xc0) != 0x80; }) <
         kShortestSecret;
}

absl::StatusOr<std::vector<std::string>> ReadLines(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadTextFile(path, kLongestSecretFile);
  if (!text.ok()) return text.status();
  // Files that are joined each bring their byte-order mark.
  std::vector<std::string> lines =
      absl::StrSplit(absl::StrReplaceAll(*text, {{"\n\xef\xbb\xbf", "\n"}}),
                     absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  if (lines.empty()) return Invalid(path, " is empty. Fill it with, say, 'openssl rand -hex 32'");
  for (std::string& line : lines) absl::StripAsciiWhitespace(&line);
  return lines;
}

}  // namespace

absl::StatusOr<std::string> ReadPassword(const std::string& path) {
  const auto lines = ReadLines(path);
  if (!lines.ok()) return lines.status();
  if (lines->size() > 1) return Invalid(path, " has ", lines->size(), " lines; a password is one");
  return lines->front();
}

absl::StatusOr<std::vector<std::string>> ReadClusterSecrets(const std::string& path) {
  auto lines = ReadLines(path);
  if (!lines.ok()) return lines;
  if (lines->size() > raft::kMostSecrets) {
    return Invalid(path, " has ", lines->size(),
                   " lines. A secret is one line, and only a rotation adds a second");
  }
  if (IsTooShort(lines->front())) {
    return Invalid("the secret in ", path, " needs at least ", kShortestSecret,
                   " characters; make one with 'openssl rand -hex 32'. If a cluster already uses "
                   "it, rotate it "
                   "before upgrading, with no restart: add the new secret as a second line on "
                   "every node, wait "
                   "for 'reloaded the cluster secret' in each log, and then remove the old line");
  }
  if (IsTooShort(lines->back())) {
    return Invalid("the second line of ", path, " is a second secret, and needs at least ",
                   kShortestSecret, " characters");
  }
  return lines;
}

}  // namespace quorate::cli
