#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/time.h"

namespace quorate::message {

// A message of MQTT has its payload as its record's body, and properties that every protocol can
// read. This is the rest, by which it reaches a subscriber exactly as it was published.
struct MqttEnvelope {
  // Damaged bytes give one without text or properties. The result views `bytes`.
  static MqttEnvelope Read(std::string_view bytes);
  void AppendTo(std::string& out) const;

  bool operator==(const MqttEnvelope&) const = default;

  uint8_t qos = 0;
  bool retain = false;
  // It is a retained message that has been copied for the new subscription with `identifier`.
  bool is_copy = false;
  uint32_t identifier = 0;
  // With `retain`. Of two messages of a topic, the later has the higher.
  uint64_t version = 0;
  // When its record's TTL began.
  WallTime time;
  // Empty if the routing key tells it.
  std::string_view topic;
  // The client's id, if it may have a subscription that is not for its own messages.
  std::string_view publisher;
  // Those of MQTT 5 that subscribers get unchanged, as they were encoded.
  std::string_view properties;
};

}  // namespace quorate::message
