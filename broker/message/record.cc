#include "broker/message/record.h"

#include <algorithm>

namespace quorate::message {
namespace {

constexpr uint8_t kHasTtl = 1;
constexpr uint8_t kHasDelay = 2;
constexpr uint8_t kHasDeduplicationId = 4;
constexpr uint8_t kHasHiddenKeys = 8;
constexpr uint8_t kDeadLettered = 16;
constexpr uint8_t kHasDemise = 32;
constexpr uint8_t kHasFormat = 64;
constexpr uint8_t kHasPlace = 128;
// The flags are used up, so these are in the byte of the format.
constexpr uint8_t kHasMqtt = 64;
constexpr uint8_t kHasAnnotations = 128;

// Far beyond any real wait, and small enough to add to any stamp.
constexpr uint64_t kLongestWaitMs = uint64_t{1} << 60;

bool NeedsFormat(const Record& record) { return !record.is_amqp091() || !record.mqtt.empty(); }

void PutBytes(std::string& out, std::string_view bytes) {
  PutVarint(out, bytes.size());
  if (!bytes.empty()) out.append(bytes);
}

std::string_view ReadBytes(ByteReader& reader) { return reader.Bytes(reader.Varint()); }

Duration ReadWait(ByteReader& reader) {
  return Duration(static_cast<int64_t>(std::min(reader.Varint(), kLongestWaitMs)));
}

Demise ReadDemise(ByteReader& reader) {
  const auto reason = static_cast<OutboxReason>(reader.Fixed<uint8_t>());
  if (reason > OutboxReason::kDue) reader.Fail();
  return {reason, WallTime(ReadWait(reader))};
}

}  // namespace

// These two run several times for each message, and calls are much of a small one's cost.
[[gnu::flatten]] void AppendRecord(const Record& record, std::string& out) {
  out.push_back(static_cast<char>(
      (record.ttl ? kHasTtl : 0) | (record.delay ? kHasDelay : 0) |
      (record.deduplication_id ? kHasDeduplicationId : 0) |
      (record.hidden_keys ? kHasHiddenKeys : 0) | (record.dead_lettered ? kDeadLettered : 0) |
      (record.demise ? kHasDemise : 0) | (NeedsFormat(record) ? kHasFormat : 0) |
      (record.place ? kHasPlace : 0)));
  out.push_back(static_cast<char>(record.priority));
  if (record.ttl) PutVarint(out, record.ttl->count());
  if (record.delay) PutVarint(out, record.delay->count());
  if (record.deduplication_id) PutBytes(out, *record.deduplication_id);
  if (record.hidden_keys) PutBytes(out, *record.hidden_keys);
  if (record.demise) {
    out.push_back(static_cast<char>(record.demise->reason));
    PutVarint(out, record.demise->time.time_since_epoch().count());
  }
  if (NeedsFormat(record)) {
    out.push_back(static_cast<char>(static_cast<uint8_t>(record.format) |
                                    (record.annotations.empty() ? 0 : kHasAnnotations) |
                                    (record.mqtt.empty() ? 0 : kHasMqtt)));
    if (!record.annotations.empty()) PutBytes(out, record.annotations);
    if (!record.mqtt.empty()) PutBytes(out, record.mqtt);
  }
  if (record.place) {
    PutVarint(out, record.place->offset);
    PutVarint(out, record.place->time.time_since_epoch().count());
  }
  PutBytes(out, record.exchange);
  PutBytes(out, record.routing_key);
  PutBytes(out, record.properties);
  PutBytes(out, record.body);
}

[[gnu::flatten]] Record ReadRecord(ByteReader& reader) {
  Record record;
  const auto flags = reader.Fixed<uint8_t>();

  record.dead_lettered = (flags & kDeadLettered) != 0;
  record.priority = reader.Fixed<uint8_t>();
  if ((flags & kHasTtl) != 0) record.ttl = ReadWait(reader);
  if ((flags & kHasDelay) != 0) record.delay = ReadWait(reader);
  if ((flags & kHasDeduplicationId) != 0) record.deduplication_id = ReadBytes(reader);
  if ((flags & kHasHiddenKeys) != 0) record.hidden_keys = ReadBytes(reader);
  if ((flags & kHasDemise) != 0) record.demise = ReadDemise(reader);
  if ((flags & kHasFormat) != 0) {
    const auto format = reader.Fixed<uint8_t>();
    record.format = static_cast<Format>(format & ~(kHasAnnotations | kHasMqtt));
    if ((format & kHasAnnotations) != 0) record.annotations = ReadBytes(reader);
    if ((format & kHasMqtt) != 0) record.mqtt = ReadBytes(reader);
    if (record.format > Format::kAmqp10 || !NeedsFormat(record)) reader.Fail();
  }
  if ((flags & kHasPlace) != 0) record.place = {reader.Varint(), WallTime(ReadWait(reader))};
  record.exchange = ReadBytes(reader);
  record.routing_key = ReadBytes(reader);
  record.properties = ReadBytes(reader);
  record.body = ReadBytes(reader);
  return record;
}

}  // namespace quorate::message
