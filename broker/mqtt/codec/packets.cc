#include "broker/mqtt/codec/packets.h"

#include "base/log.h"
#include "broker/mqtt/codec/topics.h"

namespace quorate::mqtt {

namespace {

using enum PropertyId;

Fault Malformed(std::string_view text) { return {Reason::kMalformedPacket, std::string(text)}; }

// The last check of each packet.
Verdict CheckEnd(const ByteReader& reader, std::string_view name, bool has_right_flags) {
  if (!has_right_flags) return Malformed(Text(name, " has wrong flags"));
  if (!reader.ok()) return Malformed(Text(name, " is cut short, or has text that is not UTF-8"));
  if (!reader.empty()) return Malformed(Text(name, " has bytes beyond its end"));
  return std::nullopt;
}

Verdict CheckId(uint16_t id) {
  if (id == 0) return Fault{Reason::kProtocolError, "a packet id is 0"};
  return std::nullopt;
}

Verdict ReadOptions(uint8_t bits, Version version, Subscribe::Entry& entry) {
  const int handling = bits >> 4 & 3;
  if ((bits & 3) == 3 || handling == 3 || bits >> (version == Version::k5 ? 6 : 2) != 0)
    return Malformed("SUBSCRIBE has options that do not exist");
  entry.options.qos = bits & 3;
  entry.options.no_local = (bits & 4) != 0;
  entry.options.retains_as_published = (bits & 8) != 0;
  entry.retain_handling = static_cast<RetainHandling>(handling);
  if (entry.options.no_local && IsShared(entry.filter))
    return Fault{Reason::kProtocolError, "a shared subscription cannot have No Local"};
  return std::nullopt;
}

}  // namespace

size_t Packet::SizeOf(std::string_view start) {
  constexpr size_t kLongestHeader = 5;
  size_t length = 0;
  for (size_t i = 1; i < kLongestHeader; ++i) {
    if (i >= start.size()) return i + 1;
    const auto byte = static_cast<uint8_t>(start[i]);
    length |= static_cast<size_t>(byte & 0x7f) << (7 * (i - 1));
    if (byte < 0x80) return i + 1 + length;
  }
  return kMalformedSize;
}

Packet Packet::Of(std::string_view bytes) {
  ByteReader reader(bytes);
  const auto first = reader.Fixed<uint8_t>();
  reader.Varint();
  return {static_cast<Kind>(first >> 4), static_cast<uint8_t>(first & 0xf), reader.rest()};
}

Verdict Connect::Read(const Packet& packet) {
  constexpr uint8_t kBridgeBit = 0x80;
  ByteReader reader(packet.body);
  const std::string_view name = ReadBinary(reader);
  const auto level = reader.Fixed<uint8_t>();
  if (!reader.ok() || (name != "MQTT" && name != "MQIsdp"))
    return Malformed("CONNECT names another protocol");
  is_bridge = (level & kBridgeBit) != 0;
  const auto wanted = static_cast<Version>(level & ~kBridgeBit);
  if (name == "MQTT" ? wanted != Version::k311 && wanted != Version::k5 : wanted != Version::k31) {
    version = wanted > Version::k5 ? Version::k5 : Version::k311;
    return Fault{Reason::kUnsupportedVersion,
                 Text("protocol level ", static_cast<int>(level), " is not supported")};
  }
  version = wanted;

  const auto flags = reader.Fixed<uint8_t>();
  starts_clean = (flags & 2) != 0;
  keep_alive = reader.Fixed<uint16_t>();
  if (wanted == Version::k5) {
    if (Verdict fault = properties.Read(
            reader, {kSessionExpiry, kReceiveMaximum, kMaximumPacketSize, kTopicAliasMaximum,
                     kRequestResponseInformation, kRequestProblemInformation, kAuthenticationMethod,
                     kAuthenticationData}))
      return fault;
  }
  client_id = ReadText(reader);
  Message last{.qos = static_cast<uint8_t>(flags >> 3 & 3), .retain = (flags & 0x20) != 0};
  if ((flags & 4) != 0) {
    if (wanted == Version::k5) {
      if (Verdict fault =
              last.properties.Read(reader, {kWillDelay, kPayloadFormat, kMessageExpiry,
                                            kContentType, kResponseTopic, kCorrelationData}))
        return fault;
    }
    last.topic = ReadText(reader);
    last.payload = ReadBinary(reader);
    will = last;
  }
  if ((flags & 0x80) != 0) user = ReadText(reader);
  if ((flags & 0x40) != 0) password = ReadBinary(reader);
  const bool has_sound_will = will ? last.qos < 3 : last.qos == 0 && !last.retain;
  return CheckEnd(reader, "CONNECT", packet.flags == 0 && (flags & 1) == 0 && has_sound_will);
}

Verdict Publish::Read(const Packet& packet, Version version) {
  ByteReader reader(packet.body);
  message.qos = packet.flags >> 1 & 3;
  message.retain = (packet.flags & 1) != 0;
  message.topic = ReadText(reader);
  if (message.qos > 0) id = reader.Fixed<uint16_t>();
  if (version == Version::k5) {
    if (Verdict fault =
            message.properties.Read(reader, {kPayloadFormat, kMessageExpiry, kContentType,
                                             kResponseTopic, kCorrelationData, kTopicAlias}))
      return fault;
  }
  message.payload = reader.Bytes(reader.rest().size());
  if (Verdict fault = CheckEnd(reader, "PUBLISH", message.qos < 3)) return fault;
  return message.qos > 0 ? CheckId(id) : std::nullopt;
}

Verdict Acknowledgement::Read(const Packet& packet, Version version) {
  ByteReader reader(packet.body);
  id = reader.Fixed<uint16_t>();
  if (version == Version::k5 && !reader.empty())
    reason = static_cast<Reason>(reader.Fixed<uint8_t>());
  if (version == Version::k5 && !reader.empty()) {
    if (Verdict fault = Properties().Read(reader, {kReasonString})) return fault;
  }
  // Version 3.1 marks the packets that it sends again.
  const bool has_right_flags =
      version == Version::k31 || packet.flags == (packet.kind == Kind::kPubrel ? 2 : 0);
  if (Verdict fault = CheckEnd(reader, "an acknowledgement", has_right_flags)) return fault;
  return CheckId(id);
}

Verdict Subscribe::Read(const Packet& packet, Version version) {
  const bool subscribes = packet.kind == Kind::kSubscribe;
  const std::string_view name = subscribes ? "SUBSCRIBE" : "UNSUBSCRIBE";
  ByteReader reader(packet.body);
  id = reader.Fixed<uint16_t>();
  Properties properties;
  if (version == Version::k5) {
    if (Verdict fault = properties.Read(reader, {subscribes ? kSubscriptionIdentifier : kUser}))
      return fault;
  }
  while (!reader.empty()) {
    if (entries.size() == kMostSubscriptions)
      return Fault{Reason::kQuotaExceeded,
                   Text(name, " has more than ", kMostSubscriptions, " filters")};
    Entry& entry = entries.emplace_back(
        Entry{ReadText(reader), {.identifier = properties.subscription_identifier}});
    if (!subscribes) continue;
    if (Verdict fault = ReadOptions(reader.Fixed<uint8_t>(), version, entry)) return fault;
  }
  if (Verdict fault = CheckEnd(reader, name, version == Version::k31 || packet.flags == 2))
    return fault;
  if (entries.empty()) return Fault{Reason::kProtocolError, Text(name, " has no filter")};
  return CheckId(id);
}

Verdict Disconnect::Read(const Packet& packet, Version version) {
  ByteReader reader(packet.body);
  if (version == Version::k5 && !reader.empty())
    reason = static_cast<Reason>(reader.Fixed<uint8_t>());
  if (version == Version::k5 && !reader.empty()) {
    if (Verdict fault = properties.Read(reader, {kSessionExpiry, kReasonString, kServerReference}))
      return fault;
  }
  return CheckEnd(reader, "DISCONNECT", packet.flags == 0);
}

}  // namespace quorate::mqtt
