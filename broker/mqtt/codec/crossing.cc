#include "broker/mqtt/codec/crossing.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/bytes.h"
#include "base/log.h"
#include "broker/fields/strings.h"
#include "broker/message/mqtt_topics.h"
#include "broker/message/properties.h"
#include "broker/mqtt/codec/topics.h"

namespace quorate::mqtt {

namespace {

constexpr std::string_view kCorrelationHeader = "x-correlation-id";
constexpr std::string_view kReplyTopicHeader = "x-reply-to-topic";
constexpr uint8_t kTransient = 1;
constexpr uint8_t kPersistent = 2;

// The first header of each name, for as long as they fit a frame of AMQP 0-9-1.
class Headers {
 public:
  void Add(std::string_view name, std::string_view value,
           fields::FieldType type = fields::FieldType::kString) {
    constexpr size_t kMostBytes = 120 << 10;
    if (!names_.insert(ToAbsl(name)).second) return;
    // These two would be taken for further routing keys.
    if (name == "CC" || name == "BCC" || name.size() > fields::kMaxShortString ||
        bytes_.size() + name.size() + value.size() > kMostBytes) {
      ++omitted_;
      return;
    }
    fields::PutShortString(bytes_, name);
    fields::FieldView(type, value).AppendTo(bytes_);
  }

  std::optional<fields::TableView> Finish() {
    if (omitted_ > 0)
      bytes_ = fields::Table(fields::TableView(bytes_))
                   .Set(message::kOmittedHeader, fields::FieldValue::Integer(omitted_))
                   .bytes();
    return bytes_.empty() ? std::nullopt : std::optional(fields::TableView(bytes_));
  }

 private:
  absl::flat_hash_set<absl::string_view> names_;
  std::string bytes_;
  int64_t omitted_ = 0;
};

bool IsShortText(std::string_view text) {
  return text.size() <= fields::kMaxShortString && IsPlainText(text);
}

std::string AmqpPropertiesOf(const Message& message) {
  // The longest that AMQP takes is ten years.
  constexpr uint64_t kLongestExpiry = 315'360'000;
  message::Properties properties{.delivery_mode = message.qos > 0 ? kPersistent : kTransient};
  std::string expiration;
  if (const auto seconds = message.properties.message_expiry)
    properties.expiration = expiration = Text(std::min<uint64_t>(*seconds, kLongestExpiry) * 1000);
  Headers headers;
  for (ByteReader list(message.properties.encoded); !list.empty();) {
    const auto [id, number, text, value] = Property::Read(list);
    if (id == PropertyId::kContentType && IsShortText(text)) properties.content_type = text;
    if (id == PropertyId::kResponseTopic) headers.Add(kReplyTopicHeader, message::KeyOfTopic(text));
    if (id == PropertyId::kUser) headers.Add(text, value);
    if (id != PropertyId::kCorrelationData) continue;
    if (IsShortText(text)) {
      properties.correlation_id = text;
    } else {
      headers.Add(kCorrelationHeader, text,
                  fields::IsUtf8(text) ? fields::FieldType::kString : fields::FieldType::kBytes);
    }
  }
  properties.headers = headers.Finish();
  return properties.Encode();
}

// Nothing for a table, an array and the like.
std::optional<std::string> TextOf(fields::FieldView value) {
  if (const auto text = value.AsString()) {
    if (text->size() > kLongestString || !IsPlainText(*text)) return std::nullopt;
    return std::string(*text);
  }
  if (const auto flag = value.AsBool()) return *flag ? "true" : "false";
  if (const auto seconds = value.AsTimestamp()) return Text(*seconds);
  if (value.AsInteger() || value.AsDouble()) return value.ToText();
  return std::nullopt;
}

void AppendMqttProperties(const message::Properties& properties, std::string& out) {
  if (properties.content_type && IsPlainText(*properties.content_type))
    Property{.id = PropertyId::kContentType, .text = *properties.content_type}.AppendTo(out);
  const auto find = [&](std::string_view name) {
    const auto text = properties.FindHeader(name).value_or(fields::FieldView()).AsString();
    return text && text->size() <= kLongestString ? text : std::nullopt;
  };
  if (const auto data =
          find(kCorrelationHeader) ? find(kCorrelationHeader) : properties.correlation_id)
    Property{.id = PropertyId::kCorrelationData, .text = *data}.AppendTo(out);
  if (const auto key = find(kReplyTopicHeader))
    Property{.id = PropertyId::kResponseTopic, .text = TopicOfKey(*key)}.AppendTo(out);
  for (const auto& [name, value] : properties.headers.value_or(fields::TableView())) {
    if (name.starts_with("x-") || !IsPlainText(name)) continue;
    if (const auto text = TextOf(value))
      Property{.id = PropertyId::kUser, .text = name, .value = *text}.AppendTo(out);
  }
}

}  // namespace

message::Record RecordOf(const Message& message, std::string_view publisher, WallTime now,
                         RecordParts& parts) {
  parts.key = message::KeyOfTopic(message.topic);
  parts.properties = AmqpPropertiesOf(message);
  parts.envelope.clear();
  message::MqttEnvelope{.qos = message.qos,
                        .retain = message.retain,
                        .time = message.properties.message_expiry ? now : WallTime(),
                        .topic = message::FitsKey(message.topic) ? "" : message.topic,
                        .publisher = publisher}
      .AppendTo(parts.envelope);
  message.properties.AppendForwarded(parts.envelope);
  return {.exchange = message::kMqttExchange,
          .routing_key = parts.key,
          .properties = parts.properties,
          .body = message.payload,
          .mqtt = parts.envelope};
}

message::MqttEnvelope EnvelopeOf(const message::Record& record, Version version,
                                 RecordParts& parts) {
  auto envelope = message::MqttEnvelope::Read(record.mqtt);
  // A dead letter may have been given another key.
  if (envelope.topic.empty() || message::KeyOfTopic(envelope.topic) != record.routing_key)
    envelope.topic = parts.key = TopicOfKey(record.routing_key);
  if (!record.mqtt.empty()) return envelope;

  const auto properties =
      message::Properties::Parse(record.properties).value_or(message::Properties());
  envelope.qos = properties.delivery_mode == kPersistent ? 1 : 0;
  parts.properties.clear();
  if (version == Version::k5) AppendMqttProperties(properties, parts.properties);
  envelope.properties = parts.properties;
  return envelope;
}

}  // namespace quorate::mqtt
