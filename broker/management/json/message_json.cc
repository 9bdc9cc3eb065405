#include "broker/management/json/message_json.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/log.h"
#include "broker/fields/strings.h"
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

}  // namespace quorate::management
