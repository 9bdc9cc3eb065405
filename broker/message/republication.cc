#include "broker/message/republication.h"

#include <cstdint>
#include <utility>

#include "broker/fields/strings.h"
#include "broker/message/annotations.h"

namespace quorate::message {
namespace {

// 32 bits wide where that will do, because pika reads a 64-bit integer as unsigned.
fields::FieldValue SignedInteger(int64_t value) {
  if (!std::in_range<int32_t>(value)) return fields::FieldValue::Integer(value);
  std::string payload;
  PutFixed(payload, static_cast<uint32_t>(value));
  return fields::FieldValue(fields::FieldView(fields::FieldType::kInt32, payload));
}

}  // namespace

void Republication::Prepare(const proto::QueueConfig::Route& route, std::string_view stored,
                            Demise entry, std::string_view annotations) {
  Properties properties = Read(stored);
  if (!annotations.empty())
    record_.annotations = annotations_ = MergeAnnotations(record_.annotations, annotations);
  const Demise demise = std::exchange(record_.demise, std::nullopt).value_or(entry);
  // It is still that only if its record is unreadable.
  reason_ = demise.reason == OutboxReason::kKept ? OutboxReason::kRejected : demise.reason;
  returned_ = record_;
  if (reason_ == OutboxReason::kReplayed) return Revive();
  // Nothing may be lost on the way, so its new queue must not take it for a duplicate.
  if (reason_ == OutboxReason::kMoved) return record_.deduplication_id.reset();

  returned_.demise = {reason_, demise.time};
  ReadKeys(properties);
  if (reason_ == OutboxReason::kDue) {
    EndDelay(properties);
  } else {
    DeadLetter(route, demise, properties);
  }
  record_.properties = properties_;
}

Properties Republication::Read(std::string_view encoded) {
  damage_.clear();
  ByteReader reader(encoded);
  record_ = ReadRecord(reader);
  fields::Table headers;
  if (!reader.ok()) {
    damage_ = "its record is malformed";
    record_ = {.body = encoded};
  } else if (const auto parsed = Properties::Parse(record_.properties); parsed.ok()) {
    return *parsed;
  } else {
    damage_ = std::string(parsed.status().message());
    record_.dead_lettered = false;
    headers.Set("x-unreadable-properties", {fields::FieldType::kBytes, record_.properties});
  }
  headers.Set("x-unreadable", fields::FieldValue::String(damage_));
  salvaged_properties_ = Properties{.headers = headers.view()}.Encode();
  record_.properties = salvaged_properties_;
  return *Properties::Parse(salvaged_properties_);
}

// It keeps its history, so that another death is counted.
void Republication::Revive() {
  const Origin origin =
      ClaimedOriginOf(record_).value_or(Origin{"", record_.exchange, record_.routing_key});
  destination_ = origin.queue;
  record_.exchange = origin.exchange;
  record_.routing_key = origin.routing_key;
  // The queue would take it for a duplicate of itself.
  record_.deduplication_id.reset();
  if (record_.delay == Duration(0)) record_.delay.reset();
}

void Republication::ReadKeys(const Properties& properties) {
  extra_keys_.clear();
  for (ByteReader reader(record_.hidden_keys.value_or("")); reader.ok() && !reader.empty();) {
    extra_keys_.push_back(fields::ReadShortString(reader));
  }
  visible_keys_.assign(1, record_.routing_key);
  const auto copies = properties.FindHeader("CC").value_or(fields::FieldView()).AsArray();
  if (!copies) return;
  // A dead letter keeps its CC header even once a dead-letter routing key has replaced those keys.
  if (record_.dead_lettered && extra_keys_.empty()) return;
  for (const fields::FieldView item : *copies) {
    const auto key = item.AsString();
    if (!key) continue;
    visible_keys_.push_back(*key);
    if (!record_.dead_lettered) extra_keys_.push_back(*key);
  }
}

// As with RabbitMQ's plugin, a negative x-delay says how long the message has waited. It also keeps
// a copy that is published again from waiting again.
void Republication::EndDelay(Properties& properties) {
  fields::Table headers(properties.headers.value_or(fields::TableView()));
  // A will has none.
  if (record_.delay)
    properties.headers = headers.Set("x-delay", SignedInteger(-record_.delay->count())).view();
  properties_ = properties.Encode();
  record_.delay = Duration(0);
}

void Republication::DeadLetter(const proto::QueueConfig::Route& route, Demise demise,
                               Properties& properties) {
  history_.Record(properties.headers.value_or(fields::TableView()), record_.dead_lettered,
                  {.queue = route.queue(),
                   .reason = demise.reason,
                   .time = demise.time,
                   .exchange = record_.exchange,
                   .routing_keys = visible_keys_,
                   .expiration = properties.expiration});
  properties.headers = history_.headers();
  properties.expiration.reset();
  properties_ = properties.Encode();

  record_.dead_lettered = true;
  record_.ttl.reset();
  if (record_.delay == Duration(0)) record_.delay.reset();
  record_.exchange = route.exchange();
  if (route.has_routing_key()) {
    record_.routing_key = route.routing_key();
    extra_keys_.clear();
  }
  hidden_keys_.clear();
  for (const std::string_view key : extra_keys_) fields::PutShortString(hidden_keys_, key);
  record_.hidden_keys.reset();
  if (!extra_keys_.empty()) record_.hidden_keys = hidden_keys_;
}

}  // namespace quorate::message
