#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "broker/mqtt/codec/fault.h"
#include "broker/mqtt/codec/properties.h"

namespace quorate::mqtt {

// The packets that a client sends. Each views the bytes that it was read from.

enum class Version : uint8_t { k31 = 3, k311 = 4, k5 = 5 };

enum class Kind : uint8_t {
  kConnect = 1,
  kConnack,
  kPublish,
  kPuback,
  kPubrec,
  kPubrel,
  kPubcomp,
  kSubscribe,
  kSuback,
  kUnsubscribe,
  kUnsuback,
  kPingreq,
  kPingresp,
  kDisconnect,
};

// Of one session, and so of one packet.
inline constexpr size_t kMostSubscriptions = 10'000;

struct Packet {
  static constexpr size_t kMalformedSize = SIZE_MAX;
  // Of the packet that begins so, or how many bytes it takes to tell.
  static size_t SizeOf(std::string_view start);
  // `bytes` has that size.
  static Packet Of(std::string_view bytes);

  Kind kind = Kind::kConnect;
  uint8_t flags = 0;
  std::string_view body;
};

// That of a PUBLISH, or a will.
struct Message {
  std::string_view topic;
  std::string_view payload;
  uint8_t qos = 0;
  bool retain = false;
  Properties properties;
};

struct Connect {
  // Sets `version` as early as it can, so that a refusal has the right form.
  Verdict Read(const Packet& packet);

  std::optional<Version> version;
  // It is another broker, which wants neither its own messages back nor their flags changed.
  bool is_bridge = false;
  bool starts_clean = false;
  uint16_t keep_alive = 0;
  Properties properties;
  std::string_view client_id;
  std::optional<Message> will;
  std::optional<std::string_view> user;
  std::optional<std::string_view> password;
};

struct Publish {
  Verdict Read(const Packet& packet, Version version);

  uint16_t id = 0;
  Message message;
};

// PUBACK, PUBREC, PUBREL or PUBCOMP.
struct Acknowledgement {
  Verdict Read(const Packet& packet, Version version);

  uint16_t id = 0;
  Reason reason = Reason::kSuccess;
};

enum class RetainHandling : uint8_t { kAlways, kIfNew, kNever };

struct SubscriptionOptions {
  bool operator==(const SubscriptionOptions&) const = default;

  uint8_t qos = 0;
  bool no_local = false;
  bool retains_as_published = false;
  // Zero if it has none.
  uint32_t identifier = 0;
};

// Or an UNSUBSCRIBE, which has only filters.
struct Subscribe {
  struct Entry {
    std::string_view filter;
    SubscriptionOptions options;
    RetainHandling retain_handling = RetainHandling::kAlways;
  };

  Verdict Read(const Packet& packet, Version version);

  uint16_t id = 0;
  std::vector<Entry> entries;
};

struct Disconnect {
  Verdict Read(const Packet& packet, Version version);

  Reason reason = Reason::kSuccess;
  Properties properties;
};

}  // namespace quorate::mqtt
