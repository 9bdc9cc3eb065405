#include "broker/cluster/feed_coding.h"

#include <string>
#include <utility>

namespace quorate::cluster {

size_t FeedCost(const Message& feed) {
  size_t cost = feed.envelope.feed().events_size() * sizeof(proto::ShardEvent);
  for (const SharedBytes& payload : feed.payloads) cost += payload.size();
  return cost;
}

SharedBytes EncodeDeliveries(std::span<const queue::HeldDelivery> deliveries) {
  constexpr size_t kUsualPrefix = 12;
  size_t size = 0;
  for (const queue::HeldDelivery& held : deliveries) size += held.record.size() + kUsualPrefix;
  std::string payload;
  payload.reserve(size);
  for (const queue::HeldDelivery& held : deliveries) {
    PutVarint(payload, held.number);
    PutVarint(payload, (uint64_t{held.delivery_count} * 2) + (held.redelivered ? 1 : 0));
    PutVarint(payload, held.record.size());
    payload.append(held.record.view());
  }
  return SharedBytes(std::move(payload));
}

std::optional<Delivery> ReadDelivery(ByteReader& reader) {
  Delivery delivery;
  delivery.number = reader.Varint();
  const uint64_t history = reader.Varint();
  delivery.redelivered = history % 2 == 1;
  delivery.delivery_count = history / 2;
  ByteReader record(reader.Bytes(reader.Varint()));
  delivery.cost = queue::DeliveryCost(record.rest().size());
  delivery.record = queue::ReadRecord(record);
  if (!reader.ok() || !record.ok()) return std::nullopt;
  return delivery;
}

}  // namespace quorate::cluster
