#include "broker/stomp/codec/message_headers.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "broker/fields/field_table.h"
#include "broker/fields/strings.h"
#include "broker/message/properties.h"
#include "broker/stomp/codec/destination.h"

namespace quorate::stomp {

namespace {

using message::Properties;

constexpr uint8_t kTransientMode = 1;
constexpr uint8_t kPersistentMode = 2;

struct TextProperty {
  std::string_view header;
  std::optional<std::string_view> Properties::*field;
};

constexpr auto kTextProperties = std::to_array<TextProperty>({
    {"content-type", &Properties::content_type},
    {"content-encoding", &Properties::content_encoding},
    {"correlation-id", &Properties::correlation_id},
    {"reply-to", &Properties::reply_to},
    {"expiration", &Properties::expiration},
    {"amqp-message-id", &Properties::message_id},
    {"type", &Properties::type},
    {"user-id", &Properties::user_id},
    {"app-id", &Properties::app_id},
});

const TextProperty* FindTextProperty(std::string_view header) {
  const auto* found = std::ranges::find(kTextProperties, header, &TextProperty::header);
  return found == kTextProperties.end() ? nullptr : found;
}

bool StaysHeader(std::string_view name) {
  return name != "destination" && name != "persistent" && name != "priority" &&
         name != "timestamp" && FindTextProperty(name) == nullptr;
}

// Whether only the broker, or a property that the message has, may give that header.
bool IsSpokenFor(std::string_view name, const Properties& properties) {
  // Some clients trim names, of any of Unicode's spaces.
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  while (!name.empty() && !is_visible(name.front())) name.remove_prefix(1);
  while (!name.empty() && !is_visible(name.back())) name.remove_suffix(1);
  constexpr auto kBrokers =
      std::to_array<std::string_view>({"destination", "subscription", "message-id", "ack",
                                       "redelivered", "content-length", "user-id"});
  if (std::ranges::find(kBrokers, name) != kBrokers.end()) return true;
  if (const TextProperty* property = FindTextProperty(name))
    return (properties.*property->field).has_value();
  return (name == "persistent" && properties.delivery_mode) ||
         (name == "priority" && properties.priority) ||
         (name == "timestamp" && properties.timestamp);
}

}  // namespace

std::string ReadProperties(HeaderReader& headers, std::optional<std::string_view> reply_queue) {
  Properties properties;
  for (const auto& [header, field] : kTextProperties) properties.*field = headers.Short(header);
  if (reply_queue) properties.reply_to = reply_queue;
  if (const auto priority = headers.Integer("priority", 0, UINT8_MAX))
    properties.priority = static_cast<uint8_t>(*priority);
  properties.timestamp = headers.Integer("timestamp", 0);
  if (const auto is_persistent = headers.Flag("persistent"))
    properties.delivery_mode = *is_persistent ? kPersistentMode : kTransientMode;
  if (headers.frame().Find("message-id"))
    headers.Refuse("message-id", "the broker gives it; use amqp-message-id");

  std::string table;
  for (const auto& [name, value] : headers.frame().headers()) {
    if (!StaysHeader(name)) continue;
    if (name.size() > fields::kMaxShortString || !fields::IsUtf8(name))
      headers.Refuse(name, "its name must be UTF-8 of up to 255 bytes");
    fields::PutShortString(table, name);
    fields::FieldView(fields::FieldType::kString, value).AppendTo(table);
  }
  // As in RabbitMQ, even if it is empty: consumers in AMQP look into it without asking.
  properties.headers = fields::TableView(table);
  return properties.Encode();
}

void WriteProperties(std::string_view properties, FrameWriter& frame) {
  Properties parsed = Properties::Parse(properties).value_or(Properties());
  std::string reply_to;
  if (parsed.reply_to) parsed.reply_to = reply_to = ReplyDestinationOf(*parsed.reply_to);
  for (const auto& [header, field] : kTextProperties) {
    if (parsed.*field) frame.Add(header, *(parsed.*field));
  }
  if (parsed.delivery_mode)
    frame.Add("persistent", parsed.delivery_mode == kPersistentMode ? "true" : "false");
  if (parsed.priority) frame.Add("priority", std::to_string(*parsed.priority));
  if (parsed.timestamp) frame.Add("timestamp", std::to_string(*parsed.timestamp));

  for (const auto& [name, value] : parsed.headers.value_or(fields::TableView())) {
    if (IsSpokenFor(name, parsed)) continue;
    if (value.type() == fields::FieldType::kString) {
      frame.Add(name, value.payload());
    } else if (const auto flag = value.AsBool()) {
      frame.Add(name, *flag ? "true" : "false");
    } else if (const auto number = value.AsInteger()) {
      frame.Add(name, std::to_string(*number));
    }
  }
}

}  // namespace quorate::stomp
