#include "broker/message/mqtt_envelope.h"

#include <algorithm>

#include "base/coding.h"
#include "broker/fields/strings.h"

namespace quorate::message {

namespace {

// The first byte has these above the QoS. Without details, the properties follow at once.
constexpr uint8_t kQosMask = 3;
constexpr uint8_t kIsRetained = 4;
constexpr uint8_t kIsCopy = 8;
constexpr uint8_t kHasDetails = 16;

}  // namespace

MqttEnvelope MqttEnvelope::Read(std::string_view bytes) {
  constexpr uint64_t kLatestTime = uint64_t{1} << 60;
  ByteReader reader(bytes);
  const auto flags = reader.Fixed<uint8_t>();
  MqttEnvelope envelope{.qos = std::min<uint8_t>(flags & kQosMask, 2),
                        .retain = (flags & kIsRetained) != 0,
                        .is_copy = (flags & kIsCopy) != 0};
  if ((flags & kHasDetails) != 0) {
    envelope.identifier = static_cast<uint32_t>(reader.Varint());
    envelope.version = reader.Varint();
    envelope.time = WallTime(Duration(std::min(reader.Varint(), kLatestTime)));
    envelope.topic = fields::ReadShortString(reader);
    envelope.publisher = fields::ReadShortString(reader);
  }
  envelope.properties = reader.rest();
  return envelope;
}

void MqttEnvelope::AppendTo(std::string& out) const {
  const bool has_details =
      identifier != 0 || version != 0 || time != WallTime() || !topic.empty() || !publisher.empty();
  out.push_back(static_cast<char>(qos | (retain ? kIsRetained : 0) | (is_copy ? kIsCopy : 0) |
                                  (has_details ? kHasDetails : 0)));
  if (has_details) {
    PutVarint(out, identifier);
    PutVarint(out, version);
    PutVarint(out, time.time_since_epoch().count());
    fields::PutShortString(out, topic);
    fields::PutShortString(out, publisher);
  }
  out.append(properties);
}

}  // namespace quorate::message
