#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "broker/mqtt/codec/writing.h"

namespace quorate::mqtt::testing {

// The packets that only a client sends, for tests, fuzzing and the simulator.

inline std::string PacketOf(Kind kind, int flags, std::string_view body) {
  std::string packet(1, static_cast<char>(static_cast<int>(kind) << 4 | flags));
  PutVarint(packet, body.size());
  return packet.append(body);
}

inline std::string Encode(std::initializer_list<Property> properties) {
  std::string encoded;
  for (const Property& property : properties) property.AppendTo(encoded);
  return encoded;
}

inline void PutPropertyList(std::string& out, Version version, std::string_view properties) {
  if (version != Version::k5) return;
  PutVarint(out, properties.size());
  out.append(properties);
}

struct Greeting {
  std::string Encode() const {
    std::string body;
    PutBinary(body, "MQTT");
    body.push_back(static_cast<char>(version));
    const int will_flags = will ? 4 | will->qos << 3 | (will->retain ? 0x20 : 0) : 0;
    body.push_back(static_cast<char>((starts_clean ? 2 : 0) | will_flags));
    PutFixed<uint16_t>(body, 0);
    PutPropertyList(body, version, properties);
    PutBinary(body, client_id);
    if (will) {
      PutPropertyList(body, version, will->properties);
      PutBinary(body, will->topic);
      PutBinary(body, will->payload);
    }
    return PacketOf(Kind::kConnect, 0, body);
  }

  Version version = Version::k5;
  std::string_view client_id;
  bool starts_clean = false;
  std::string properties;
  std::optional<OutgoingPublish> will;
};

// Without `options`, an UNSUBSCRIBE.
inline std::string SubscribePacket(Version version, std::string_view filter,
                                   std::optional<uint8_t> options,
                                   std::string_view properties = "") {
  std::string body;
  PutFixed<uint16_t>(body, 1);
  PutPropertyList(body, version, properties);
  PutBinary(body, filter);
  if (options) body.push_back(static_cast<char>(*options));
  return PacketOf(options ? Kind::kSubscribe : Kind::kUnsubscribe, 2, body);
}

inline std::string PublishPacket(Version version, const OutgoingPublish& publish) {
  std::string packet;
  publish.AppendTo(packet, version);
  return packet;
}

inline std::string AcknowledgementPacket(Kind kind, uint16_t id) {
  std::string packet;
  AppendAcknowledgement(packet, Version::k311, kind, id);
  return packet;
}

}  // namespace quorate::mqtt::testing
