#include "broker/cli/secrets.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "broker/cli/values.h"
#include "raft/grpc/grpc_network.h"

namespace quorate::cli {
namespace {

constexpr size_t kLongestFile = 4096;
// A shorter second line is more likely the tail of a wrapped secret, and could be guessed.
constexpr size_t kShortestSecondSecret = 16;

absl::StatusOr<std::vector<std::string>> ReadLines(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadTextFile(path, kLongestFile);
  if (!text.ok()) return text.status();
  std::vector<std::string> lines =
      absl::StrSplit(*text, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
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
  if (!lines.ok() || lines->size() == 1) return lines;
  if (lines->size() > raft::kMostSecrets) {
    return Invalid(path, " has ", lines->size(),
                   " lines. A secret is one line, and only a rotation adds a second");
  }
  if (lines->back().size() < kShortestSecondSecret) {
    return Invalid("the second line of ", path, " is a second secret, and needs at least ",
                   kShortestSecondSecret, " characters");
  }
  return lines;
}

}  // namespace quorate::cli
