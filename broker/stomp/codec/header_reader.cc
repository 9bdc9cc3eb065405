#include "broker/stomp/codec/header_reader.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/bytes.h"
#include "base/log.h"
#include "broker/fields/strings.h"

namespace quorate::stomp {

std::optional<std::string_view> HeaderReader::Short(std::string_view name) {
  const std::optional<std::string_view> text = frame_.Find(name);
  if (!text || text->size() <= fields::kMaxShortString) return text;
  Refuse(name, Text("it is longer than ", fields::kMaxShortString, " bytes"));
  return std::nullopt;
}

std::optional<std::string_view> HeaderReader::Name(std::string_view name) {
  const std::optional<std::string_view> text = Short(name);
  if (!text || fields::IsUtf8(*text)) return text;
  Refuse(name, "it is not UTF-8");
  return std::nullopt;
}

std::optional<bool> HeaderReader::Flag(std::string_view name) {
  const std::optional<std::string_view> text = frame_.Find(name);
  if (!text) return std::nullopt;
  // Python writes its booleans with a capital.
  if (absl::EqualsIgnoreCase(ToAbsl(*text), "true")) return true;
  if (absl::EqualsIgnoreCase(ToAbsl(*text), "false")) return false;
  Refuse(name, "it must be true or false");
  return std::nullopt;
}

std::optional<int64_t> HeaderReader::Integer(std::string_view name, int64_t least, int64_t most) {
  const std::optional<std::string_view> text = frame_.Find(name);
  if (!text) return std::nullopt;
  int64_t value = 0;
  const bool is_number = absl::SimpleAtoi(ToAbsl(*text), &value);
  if (is_number && value >= least && value <= most) return value;
  Refuse(name, is_number ? Text("it must be from ", least, " to ", most) : "it must be a number");
  return std::nullopt;
}

void HeaderReader::Require(std::string_view name) {
  if (!refusal_ && !frame_.Find(name))
    refusal_ = PreconditionFailed(Text(frame_.command(), " needs the header ", name));
}

void HeaderReader::Refuse(std::string_view name, std::string_view reason) {
  if (!refusal_)
    refusal_ =
        PreconditionFailed(Text("invalid header ", fields::FitShortString(name), ": ", reason));
}

}  // namespace quorate::stomp
