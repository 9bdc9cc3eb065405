#include "broker/management/http/multipart.h"

#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/log.h"

namespace quorate::management {
namespace {

// RFC 2046 allows no more, and the search for one costs its length at each byte.
constexpr size_t kMaxBoundary = 70;

// From `value; a=1; name="x"`. Empty if there is none.
absl::string_view ParameterOf(absl::string_view header, absl::string_view name) {
  for (absl::string_view parameter : absl::StrSplit(header, absl::ByAnyChar(";\r"))) {
    parameter = absl::StripAsciiWhitespace(parameter);
    if (absl::StartsWithIgnoreCase(parameter, Text(name, "="))) {
      return absl::StripSuffix(absl::StripPrefix(parameter.substr(name.size() + 1), "\""), "\"");
    }
  }
  return {};
}

}  // namespace

absl::StatusOr<std::string_view> UploadedFile(std::string_view content_type, std::string_view body,
                                              std::string_view field) {
  if (!absl::StartsWithIgnoreCase(ToAbsl(content_type), "multipart/form-data")) return body;
  const absl::string_view boundary = ParameterOf(ToAbsl(content_type), "boundary");
  if (boundary.empty() || boundary.size() > kMaxBoundary) {
    return absl::InvalidArgumentError("the form's content type names no valid boundary");
  }
  for (const absl::string_view part : absl::StrSplit(ToAbsl(body), Text("\r\n--", boundary))) {
    const std::pair<absl::string_view, absl::string_view> halves =
        absl::StrSplit(part, absl::MaxSplits("\r\n\r\n", 1));
    if (ParameterOf(halves.first, "name") == ToAbsl(field)) return FromAbsl(halves.second);
  }
  return absl::InvalidArgumentError(Text("the form has no field named '", field, "'"));
}

}  // namespace quorate::management
