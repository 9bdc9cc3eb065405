#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "base/coding.h"
#include "broker/mqtt/codec/fault.h"

namespace quorate::mqtt {

// The strings and numbers of MQTT, and the properties of version 5.

// Each fails the reader on what the standard calls malformed.
uint32_t ReadVariableInteger(ByteReader& reader);
inline std::string_view ReadBinary(ByteReader& reader) {
  return reader.Bytes(reader.Fixed<uint16_t>());
}
std::string_view ReadText(ByteReader& reader);

inline constexpr size_t kLongestString = UINT16_MAX;
inline void PutBinary(std::string& out, std::string_view bytes) {
  PutFixed(out, static_cast<uint16_t>(bytes.size()));
  out.append(bytes);
}

enum class PropertyId : uint8_t {
  kPayloadFormat = 1,
  kMessageExpiry = 2,
  kContentType = 3,
  kResponseTopic = 8,
  kCorrelationData = 9,
  kSubscriptionIdentifier = 11,
  kSessionExpiry = 17,
  kAssignedClientId = 18,
  kAuthenticationMethod = 21,
  kAuthenticationData = 22,
  kRequestProblemInformation = 23,
  kWillDelay = 24,
  kRequestResponseInformation = 25,
  kServerReference = 28,
  kReasonString = 31,
  kReceiveMaximum = 33,
  kTopicAliasMaximum = 34,
  kTopicAlias = 35,
  kUser = 38,
  kMaximumPacketSize = 39,
};

struct Property {
  static Property Read(ByteReader& reader);
  void AppendTo(std::string& out) const;

  PropertyId id = PropertyId::kUser;
  uint32_t number = 0;
  std::string_view text;
  // Of a user property, whose name is `text`.
  std::string_view value;
};

// Those of one packet that the broker acts on.
struct Properties {
  // Takes their length and them. User properties are always allowed.
  Verdict Read(ByteReader& reader, std::initializer_list<PropertyId> allowed);
  // Appends those that go on to subscribers unchanged.
  void AppendForwarded(std::string& out) const;

  std::optional<uint32_t> message_expiry;
  std::optional<uint32_t> session_expiry;
  uint32_t will_delay = 0;
  uint32_t subscription_identifier = 0;
  uint32_t maximum_packet_size = UINT32_MAX;
  uint16_t receive_maximum = UINT16_MAX;
  uint16_t topic_alias_maximum = 0;
  uint16_t topic_alias = 0;
  bool has_authentication = false;
  // All of them.
  std::string_view encoded;
};

}  // namespace quorate::mqtt
