#include "fuzzing/target.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"

namespace quorate::fuzzing {
namespace {

constexpr char kSeparator[] = "~|";

}  // namespace

std::vector<std::string_view> SplitParts(std::string_view input) {
  std::vector<std::string_view> parts;
  for (const absl::string_view part : absl::StrSplit(ToAbsl(input), kSeparator)) {
    parts.push_back(FromAbsl(part));
  }
  return parts;
}

std::string JoinParts(const std::vector<std::string>& parts) {
  return absl::StrJoin(parts, kSeparator);
}

}  // namespace quorate::fuzzing
