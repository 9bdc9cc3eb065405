#include "broker/management/json/json_input.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "broker/fields/strings.h"
#include "broker/management/json/json_codec.h"

namespace quorate::management {

using fields::FieldView;

absl::StatusOr<fields::Table> ParseJsonObject(std::string_view text) {
  const absl::StatusOr<std::string> encoded = JsonToField(text);
  if (!encoded.ok()) return encoded.status();
  ByteReader reader(*encoded);
  const std::optional<fields::TableView> members = FieldView::Read(reader).AsTable();
  if (!members) return absl::InvalidArgumentError("expected a JSON object");
  return fields::Table(*members);
}

std::optional<FieldView> JsonObject::Find(std::string_view name) const {
  const std::optional<FieldView> value = members_.Find(name);
  return value && value->type() != fields::FieldType::kVoid ? value : std::nullopt;
}

void JsonObject::Require(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (!Find(name)) Refuse(name, "is missing");
  }
}

void JsonObject::Refuse(std::string_view name, std::string_view complaint) {
  status_.Update(absl::InvalidArgumentError(Text("'", name, "' ", complaint)));
}

template <typename Convert>
auto JsonObject::Read(std::string_view name, std::string_view expected, Convert convert) {
  const std::optional<FieldView> value = Find(name);
  auto result = value ? convert(*value) : std::nullopt;
  if (value && !result) Refuse(name, Text("must be ", expected));
  return result;
}

std::optional<std::string_view> JsonObject::String(std::string_view name) {
  return Read(name, "a string", [](FieldView value) { return value.AsString(); });
}

std::optional<std::string_view> JsonObject::Name(std::string_view name) {
  return Read(name, "a string of at most 255 bytes", [](FieldView value) {
    const auto text = value.AsString();
    return text && text->size() <= fields::kMaxShortString ? text : std::nullopt;
  });
}

std::optional<int> JsonObject::Choice(std::string_view name,
                                      std::initializer_list<std::string_view> choices) {
  std::string expected;
  for (const std::string_view choice : choices) {
    expected += Text(expected.empty() ? "one of " : ", ", choice);
  }
  return Read(name, expected, [&](FieldView value) -> std::optional<int> {
    const auto* found = std::find(choices.begin(), choices.end(), value.AsString());
    if (found == choices.end()) return std::nullopt;
    return static_cast<int>(found - choices.begin());
  });
}

std::optional<bool> JsonObject::Bool(std::string_view name) {
  return Read(name, "true or false", [](FieldView value) {
    bool spelt = false;
    const auto text = value.AsString();
    return text && absl::SimpleAtob(ToAbsl(*text), &spelt) ? spelt : value.AsBool();
  });
}

std::optional<int64_t> JsonObject::Integer(std::string_view name, int64_t min, int64_t max) {
  const std::string expected = Text("a whole number", min == INT64_MIN ? "" : Text(" from ", min),
                                    max == INT64_MAX ? "" : Text(" up to ", max));
  return Read(name, expected, [&](FieldView value) {
    int64_t spelt = 0;
    const auto text = value.AsString();
    auto number = text && absl::SimpleAtoi(ToAbsl(*text), &spelt) ? spelt : value.AsInteger();
    // Some tools write every number as a float, which is exact up to here.
    constexpr double kLargestExact = 9e15;
    if (const auto real = value.AsDouble();
        real && std::trunc(*real) == *real && std::abs(*real) < kLargestExact)
      number = static_cast<int64_t>(*real);
    return number && min <= *number && *number <= max ? number : std::nullopt;
  });
}

std::optional<fields::TableView> JsonObject::Table(std::string_view name) {
  return Read(name, "an object", [](FieldView value) {
    const auto array = value.AsArray();
    return array && array->empty() ? fields::TableView() : value.AsTable();
  });
}

std::optional<fields::ArrayView> JsonObject::Array(std::string_view name) {
  return Read(name, "an array", [](FieldView value) { return value.AsArray(); });
}

std::optional<std::vector<std::string>> JsonObject::Words(std::string_view name) {
  return Read(name, "an array of strings, or a string with commas",
              [](FieldView value) -> std::optional<std::vector<std::string>> {
                std::vector<std::string> words;
                if (const auto text = value.AsString()) {
                  for (const absl::string_view word :
                       absl::StrSplit(ToAbsl(*text), ',', absl::SkipWhitespace())) {
                    words.emplace_back(absl::StripAsciiWhitespace(word));
                  }
                  return words;
                }
                const auto array = value.AsArray();
                if (!array) return std::nullopt;
                for (const FieldView item : *array) {
                  if (!item.AsString()) return std::nullopt;
                  if (!item.payload().empty()) words.emplace_back(item.payload());
                }
                return words;
              });
}

}  // namespace quorate::management
