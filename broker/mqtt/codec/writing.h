#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "broker/mqtt/codec/packets.h"

namespace quorate::mqtt {

// The packets that the broker sends. Properties are encoded, and only version 5 gets them.

// Version 3 has a code for few reasons, and the rest become "server unavailable".
void AppendConnack(std::string& out, Version version, bool has_session, Reason reason,
                   std::string_view properties);
// PUBACK, PUBREC, PUBREL or PUBCOMP.
void AppendAcknowledgement(std::string& out, Version version, Kind kind, uint16_t id,
                           Reason reason = Reason::kSuccess);
// SUBACK or UNSUBACK. A QoS that is granted stands as a reason.
void AppendSubscribeAnswer(std::string& out, Version version, Kind kind, uint16_t id,
                           std::span<const Reason> reasons);
void AppendPingResponse(std::string& out);
// Only for version 5.
void AppendDisconnect(std::string& out, Reason reason, std::string_view properties);
// The property that says why. It is empty if the packet would then pass `largest_packet`.
std::string Explain(std::string_view text, size_t largest_packet);

struct OutgoingPublish {
  size_t Size(Version version) const;
  // Returns where in `out` the packet id lies, if it has one.
  size_t AppendTo(std::string& out, Version version) const;

  std::string_view topic;
  std::string_view properties;
  std::string_view payload;
  uint16_t id = 0;
  uint8_t qos = 0;
  bool retain = false;
  bool is_duplicate = false;
};

}  // namespace quorate::mqtt
