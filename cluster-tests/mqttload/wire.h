#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "../amqpload/basics.h"

// The few packets of MQTT 3.1.1 that the generator needs.
namespace mqttload {

using amqpload::fail;

enum PacketType : uint8_t {
  kConnect = 1,
  kConnack = 2,
  kPublish = 3,
  kPuback = 4,
  kSubscribe = 8,
  kSuback = 9,
};

inline std::string two_bytes(size_t value) {
  return {static_cast<char>(value >> 8), static_cast<char>(value)};
}

inline std::string sized(std::string_view text) { return two_bytes(text.size()).append(text); }

inline std::string encode(PacketType type, uint32_t flags, std::string_view body) {
  std::string packet(1, static_cast<char>(type << 4 | flags));
  size_t size = body.size();
  for (; size >= 0x80; size >>= 7) packet += static_cast<char>(size | 0x80);
  packet += static_cast<char>(size);
  return packet.append(body);
}

// Runs end long before this, so no client has to ping.
inline constexpr uint16_t kKeepAliveSeconds = 3600;

inline std::string connect_packet(std::string_view id, bool lasting) {
  constexpr char kLevel = 4, kLogin = '\xC0', kClean = 2;
  const char flags = lasting ? kLogin : kLogin | kClean;
  return encode(kConnect, 0,
                sized("MQTT") + kLevel + flags + two_bytes(kKeepAliveSeconds) + sized(id) +
                    sized("guest") + sized("guest"));
}

inline std::string subscribe_packet(std::string_view filter, uint32_t qos) {
  return encode(kSubscribe, 2, two_bytes(1) + sized(filter) + static_cast<char>(qos));
}

inline uint16_t packet_id_of(uint64_t sequence) { return sequence % UINT16_MAX + 1; }

inline std::string publish_packet(std::string_view topic, uint32_t qos, uint64_t sequence,
                                  std::string_view payload) {
  std::string body = sized(topic);
  if (qos) body += two_bytes(packet_id_of(sequence));
  return encode(kPublish, qos << 1, body.append(payload));
}

struct Packet {
  uint8_t type, flags;
  std::string_view rest;

  uint32_t qos() const { return flags >> 1 & 3; }

  std::string_view take(size_t size) {
    if (rest.size() < size) fail("truncated packet");
    const std::string_view head = rest.substr(0, size);
    rest.remove_prefix(size);
    return head;
  }
  uint8_t u8() { return static_cast<uint8_t>(take(1)[0]); }
  uint16_t u16() {
    const uint8_t high = u8();
    return static_cast<uint16_t>(high << 8 | u8());
  }
};

// Removes the first packet from `bytes`, if it is whole.
inline std::optional<Packet> take_packet(std::string_view& bytes) {
  size_t size = 0;
  for (size_t i = 1; i < bytes.size(); ++i) {
    if (i > 4) fail("bad remaining length");
    const auto byte = static_cast<uint8_t>(bytes[i]);
    size |= size_t{byte & 0x7FU} << 7 * (i - 1);
    if (byte & 0x80) continue;
    if (bytes.size() < i + 1 + size) break;
    const auto first = static_cast<uint8_t>(bytes[0]);
    const Packet packet{static_cast<uint8_t>(first >> 4), static_cast<uint8_t>(first & 15),
                        bytes.substr(i + 1, size)};
    bytes.remove_prefix(i + 1 + size);
    return packet;
  }
  return std::nullopt;
}

}  // namespace mqttload
