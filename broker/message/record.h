#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/coding.h"
#include "base/time.h"

namespace quorate::message {

// Why a message is in an outbox. The numbers are saved.
enum class OutboxReason : uint8_t {
  kRejected = 0,
  kExpired = 1,
  kMaxLength = 2,
  kDeliveryLimit = 3,
  kDue = 4,
  kReplayed = 5,
  // It has been kept for want of a route. Its record has the first reason.
  kKept = 6,
  // An operator has named another queue for it.
  kMoved = 7,
};

// Why and when a message first entered an outbox.
struct Demise {
  OutboxReason reason = OutboxReason::kRejected;
  WallTime time;

  bool operator==(const Demise&) const = default;
};

// What a record holds. The numbers are saved.
enum class Format : uint8_t {
  kAmqp091 = 0,
  // Messages of a stream, laid out as in chunk.h.
  kChunk = 1,
  // From version 9. The body is a whole message of AMQP 1.0, as it arrived. The properties have
  // only what the broker reads in it or has added: see conversion.h.
  kAmqp10 = 2,
};

// Where and when a message entered the stream that it is copied from.
struct StreamPlace {
  uint64_t offset = 0;
  WallTime time;

  bool operator==(const StreamPlace&) const = default;
};

// A message as it travels in a batch, rests in a segment and reaches a consumer's node. It is
// encoded once, where it is published. What a queue decides on stands beside the AMQP properties,
// so that no state machine parses those.
//
// Encoding: a byte of flags, for each optional field that is present and for `dead_lettered`; a
// byte of priority; those optional fields; then exchange, routing key, properties and body. Numbers
// are varints, and bytes follow their varint length.
struct Record {
  std::string_view exchange;
  std::string_view routing_key;
  // As in a content header frame: the property flags, then the values.
  std::string_view properties;
  std::string_view body;
  uint8_t priority = 0;
  // From the expiration property.
  std::optional<Duration> ttl;
  // From the x-delay header. Zero once it has waited.
  std::optional<Duration> delay;
  // From the x-deduplication-header header.
  std::optional<std::string_view> deduplication_id;
  // The BCC header's keys, which dead-lettering needs and consumers must not see. Each follows a
  // byte of length.
  std::optional<std::string_view> hidden_keys;
  // Its x-death header is the broker's own, and `hidden_keys` has its CC keys too.
  bool dead_lettered = false;
  Format format = Format::kAmqp091;
  // Only while the queue that it died in keeps it for want of a route.
  std::optional<Demise> demise;
  // A stream gives it this offset and time, as far as they are not past.
  std::optional<StreamPlace> place;
  // From version 9. What consumers have noted on it: see annotations.h.
  std::string_view annotations;
  // From version 10. What a message of MQTT has beyond the rest: see mqtt_envelope.h.
  std::string_view mqtt;

  // Whether a client of AMQP 0-9-1 can be given it as it is.
  bool is_amqp091() const { return format == Format::kAmqp091 && annotations.empty(); }
  bool operator==(const Record&) const = default;
};

void AppendRecord(const Record& record, std::string& out);

// Takes one record from `reader`, which fails if there is none. The result views the same bytes.
Record ReadRecord(ByteReader& reader);

}  // namespace quorate::message
