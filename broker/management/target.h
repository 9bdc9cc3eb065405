#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace quorate::management {

// The path and the query of a request, decoded.
struct Target {
  static absl::StatusOr<Target> Parse(std::string_view encoded);

  // The first of that name.
  std::optional<std::string_view> Parameter(std::string_view name) const;
  bool Flag(std::string_view name) const { return Parameter(name) == "true"; }

  // A slash at the end adds none.
  std::vector<std::string> segments;
  std::multimap<std::string, std::string, std::less<>> parameters;
};

// Nothing if it has a % that begins no escape.
std::optional<std::string> PercentDecode(std::string_view text, bool plus_is_space);

// Makes any bytes one segment of a path, or one value in a query.
std::string PercentEncode(std::string_view text);

}  // namespace quorate::management
