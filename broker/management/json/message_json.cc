#include "broker/management/json/message_json.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/log.h"
#include "broker/fields/strings.h"
#include "broker/message/conversion.h"
#include "broker/message/original.h"
#include "broker/message/properties.h"

namespace quorate::management {
namespace {

using message::Properties;

// Around the properties in a content header frame: the frame's own, a class, a weight and a size.
constexpr size_t kHeaderFrameOverhead = 20;

constexpr auto kTextProperties =
    std::to_array<std::pair<std::string_view, std::optional<std::string_view> Properties::*>>({
        {"content_type", &Properties::content_type},
        {"content_encoding", &Properties::content_encoding},
        {"correlation_id", &Properties::correlation_id},
        {"reply_to", &Properties::reply_to},
        {"expiration", &Properties::expiration},
        {"message_id", &Properties::message_id},
        {"type", &Properties::type},
        {"user_id", &Properties::user_id},
        {"app_id", &Properties::app_id},
        {"cluster_id", &Properties::cluster_id},
    });

// A control character takes up to six bytes in JSON.
bool SwellsAsText(std::string_view payload) {
  constexpr size_t kAlwaysText = 16 << 10;
  if (payload.size() <= kAlwaysText) return false;
  const size_t controls = std::ranges::count_if(payload, [](char c) {
    return static_cast<uint8_t>(c) < ' ' && c != '\n' && c != '\r' && c != '\t';
  });
  return controls > payload.size() / 5;
}

}  // namespace

std::string ReadProperties(JsonObject& message, size_t frame_max) {
  JsonObject given(message.Table("properties").value_or(fields::TableView()));
  Properties properties;
  for (const auto& [name, field] : kTextProperties) properties.*field = given.Name(name);
  properties.headers = given.Table("headers");
  properties.delivery_mode = given.Integer("delivery_mode", 0, UINT8_MAX);
  properties.priority = given.Integer("priority", 0, UINT8_MAX);
  properties.timestamp = given.Integer("timestamp", 0);
  if (!given.status().ok())
    message.Refuse("properties", Text("is invalid: ", given.status().message()));

  std::string encoded = properties.Encode();
  // A consumer's client would close its connection at a larger frame, each time it was delivered.
  if (encoded.size() + kHeaderFrameOverhead > frame_max) {
    message.Refuse("properties", Text("must fit a frame of ", frame_max, " bytes"));
  }
  return encoded;
}

void WriteProperties(JsonWriter& out, std::string_view encoded) {
  const Properties properties = Properties::Parse(encoded).value_or(Properties());
  const auto write = [&](std::string_view name, const auto& value) {
    if (value) out.Member(name, *value);
  };
  for (const auto& [name, field] : kTextProperties) {
    if (const auto& text = properties.*field) out.Member(name, LosslessText(*text));
  }
  write("headers", properties.headers);
  write("delivery_mode", properties.delivery_mode);
  write("priority", properties.priority);
  write("timestamp", properties.timestamp);
}

void WritePayload(JsonWriter& out, std::string_view payload, bool always_base64) {
  if (!always_base64 && fields::IsUtf8(payload) && !SwellsAsText(payload)) {
    out.Member("payload", payload);
    out.Member("payload_encoding", "string");
  } else {
    out.Member("payload", absl::Base64Escape(ToAbsl(payload)));
    out.Member("payload_encoding", "base64");
  }
}

void WriteSavedMessage(JsonWriter& out, const message::Record& original) {
  message::ConversionScratch scratch;
  const message::Record record = message::AsAmqp091(original, scratch);
  out.Member("exchange", LosslessText(record.exchange));
  out.Member("routing_key", LosslessText(record.routing_key));
  out.Member("properties", [&] { WriteProperties(out, record.properties); });
  WritePayload(out, record.body, /*always_base64=*/false);
  out.Member("properties_base64", absl::Base64Escape(ToAbsl(record.properties)));
  if (!original.is_amqp091())
    out.Member("amqp10_base64", absl::Base64Escape(message::PackOriginal(original, record)));
}

namespace {

// A browser writes numbers in its own way, and rounds the large ones.
bool LooksTheSame(fields::FieldView left, fields::FieldView right) {
  const auto number = [](fields::FieldView value) -> std::optional<double> {
    const std::optional<int64_t> whole = value.AsInteger();
    return whole ? static_cast<double>(*whole) : value.AsDouble();
  };
  const auto items = [](fields::FieldView value) {
    std::vector<fields::TableEntry> all;
    for (const fields::FieldView item : value.AsArray().value_or(fields::ArrayView("")))
      all.push_back({"", item});
    for (const fields::TableEntry& entry : value.AsTable().value_or(fields::TableView()))
      all.push_back(entry);
    std::ranges::stable_sort(all, {}, &fields::TableEntry::name);
    return all;
  };
  if (number(left)) return number(left) == number(right);
  if (left.type() != right.type() || (!left.AsArray() && !left.AsTable())) return left == right;
  return std::ranges::equal(items(left), items(right),
                            [](const fields::TableEntry& one, const fields::TableEntry& other) {
                              return one.name == other.name && LooksTheSame(one.value, other.value);
                            });
}

std::optional<std::string> ReadExactProperties(JsonObject& message) {
  const std::optional<std::string_view> text = message.String("properties_base64");
  std::string exact;
  if (!text) return std::nullopt;
  if (!absl::Base64Unescape(ToAbsl(*text), &exact) || !Properties::Parse(exact).ok())
    message.Refuse("properties_base64", "is damaged");
  const auto given = message.Find("properties");
  const auto shown =
      ParseJsonObject(WriteJsonObject([&](JsonWriter& out) { WriteProperties(out, exact); }));
  if (given && shown.ok() && !LooksTheSame(*given, fields::FieldValue::Nested(shown->view())))
    return std::nullopt;
  return exact;
}

std::string ReadLosslessName(JsonObject& message, std::string_view member) {
  std::string name = FromLosslessText(message.String(member).value_or(""));
  if (name.size() > fields::kMaxShortString) message.Refuse(member, "is longer than 255 bytes");
  return name;
}

// Text that was cut within a character should still show as text.
std::string_view WithoutCutCharacter(std::string_view start) {
  constexpr size_t kLongestCharacter = 4;
  for (size_t cut = 0; cut < std::min(kLongestCharacter, start.size()); ++cut) {
    if (fields::IsUtf8(start.substr(0, start.size() - cut))) {
      return start.substr(0, start.size() - cut);
    }
  }
  return start;
}

}  // namespace

absl::StatusOr<SavedMessage> ReadSavedMessage(fields::FieldView given, size_t frame_max) {
  JsonObject message(given.AsTable().value_or(fields::TableView()));
  message.Require({"payload"});
  if (message.Bool("truncated") == true) message.Refuse("payload", "has been cut short");
  SavedMessage saved{ReadLosslessName(message, "exchange"),
                     ReadLosslessName(message, "routing_key")};
  std::optional<std::string> exact = ReadExactProperties(message);
  saved.properties = exact ? *std::move(exact) : ReadProperties(message, frame_max);
  const std::string_view payload = message.String("payload").value_or("");
  if (message.Choice("payload_encoding", {"string", "base64"}) != 1) {
    saved.body = payload;
  } else if (!absl::Base64Unescape(ToAbsl(payload), &saved.body)) {
    message.Refuse("payload", "is not base64");
  }
  if (!absl::Base64Unescape(ToAbsl(message.String("amqp10_base64").value_or("")), &saved.original))
    message.Refuse("amqp10_base64", "is damaged");
  if (!message.status().ok()) return message.status();
  return saved;
}

void WritePayloadStart(JsonWriter& out, std::string_view start, size_t whole_size,
                       bool always_base64) {
  const bool truncated = start.size() < whole_size;
  out.Member("payload_bytes", whole_size);
  out.Member("truncated", truncated);
  WritePayload(out, truncated && !always_base64 ? WithoutCutCharacter(start) : start,
               always_base64);
}

}  // namespace quorate::management
