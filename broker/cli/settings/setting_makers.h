#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "broker/cli/settings/settings.h"
#include "broker/cli/settings/values.h"
#include "broker/fields/strings.h"

namespace quorate::cli {

// Each binds one kind of setting to its field.

template <typename Field, typename Parse>
Setting Parsed(std::string_view name, std::string value_name, Field& field, Parse parse,
               std::string help, Setting::Kind kind = Setting::Kind::kText) {
  return {name, std::move(value_name), std::move(help), kind,
          [&field, parse = std::move(parse)](std::string_view text) {
            const auto value = parse(text);
            if (value.ok()) field = static_cast<Field>(*value);
            return value.status();
          }};
}

inline std::string WithDefault(std::string_view help, std::string_view value) {
  return Text(help, " (default: ", value, ")");
}

inline absl::StatusOr<std::string> AnyText(std::string_view text) { return std::string(text); }

inline absl::StatusOr<std::string> ShortString(std::string_view text) {
  if (text.size() <= fields::kMaxShortString && fields::IsUtf8(text)) return std::string(text);
  return Invalid("it must be UTF-8, and at most ", fields::kMaxShortString, " bytes");
}

inline Setting File(std::string_view name, std::string& field, std::string help) {
  return Parsed(name, "FILE", field, AnyText, std::move(help), Setting::Kind::kPath);
}

inline Setting Listener(std::string_view name, std::optional<Address>& field,
                        std::string_view help) {
  const auto parse = [](std::string_view text) -> absl::StatusOr<std::optional<Address>> {
    if (absl::EqualsIgnoreCase(ToAbsl(text), "off")) return std::nullopt;
    // As in RabbitMQ, a port alone is for every interface.
    const bool is_port =
        !text.empty() && text.find_first_not_of("0123456789", text.starts_with(':') ? 1 : 0) ==
                             std::string_view::npos;
    return ParseAddress(is_port ? Text("0.0.0.0", text.starts_with(':') ? "" : ":", text) : text);
  };
  return Parsed(name, "HOST:PORT", field, parse,
                WithDefault(help, field ? field->ToString() : "off"));
}

template <typename Field>
Setting Count(std::string_view name, Field& field, uint64_t least, uint64_t most,
              std::string help) {
  const auto parse = [=](std::string_view text) { return ParseNumber(text, least, most); };
  return Parsed(name, "N", field, parse, std::move(help), Setting::Kind::kNumber);
}

template <typename Field>
Setting Size(std::string_view name, Field& field, uint64_t least, uint64_t most, std::string help) {
  const auto parse = [=](std::string_view text) { return ParseSize(text, least, most); };
  return Parsed(name, "SIZE", field, parse, std::move(help), Setting::Kind::kNumber);
}

inline Setting Time(std::string_view name, Duration& field, Duration least, std::string_view help) {
  const auto parse = [=](std::string_view text) { return ParseDuration(text, least); };
  return Parsed(name, "TIME", field, parse, WithDefault(help, FormatDuration(field)),
                Setting::Kind::kNumber);
}

// The first choice must be the default.
template <typename Value, typename Field>
Setting OneOf(std::string_view name, Field& field,
              const std::vector<std::pair<const char*, Value>>& choices, std::string_view help) {
  const std::string words = absl::StrJoin(
      choices, ", ", [](std::string* out, const auto& choice) { *out += choice.first; });
  const auto parse = [=](std::string_view text) -> absl::StatusOr<Value> {
    for (const auto& [word, value] : choices) {
      if (absl::EqualsIgnoreCase(ToAbsl(text), word)) return value;
    }
    return Invalid("'", text, "' is not one of ", words);
  };
  return Parsed(name, "WORD", field, parse, WithDefault(Text(help, ": ", words), choices[0].first));
}

}  // namespace quorate::cli
