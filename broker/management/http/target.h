#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/fields/field_table.h"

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

// Those query parameters, so that a JsonObject can read and refuse them like the members of a body.
inline fields::Table ParametersOf(const Target& target,
                                  std::initializer_list<std::string_view> names) {
  fields::Table table;
  for (const std::string_view name : names) {
    if (const auto value = target.Parameter(name)) {
      table.Set(name, fields::FieldView(fields::FieldType::kString, *value));
    }
  }
  return table;
}

}  // namespace quorate::management
