#include "broker/cluster/client/feed.h"

#include <algorithm>
#include <string>
#include <utility>

#include "broker/catalog/roster/roster.h"
#include "broker/message/annotations.h"

namespace quorate::cluster {
namespace {

// Sharing a record keeps its whole entry or segment in memory, so smaller ones are copied.
bool IsLarge(const queue::HeldDelivery& held) { return held.record.size() >= size_t{1} << 20; }

void Annotate(std::string_view newer, Delivery& delivery) {
  const std::string merged = message::MergeAnnotations(delivery.record.annotations, newer);
  delivery.record.annotations = merged;
  std::string encoded;
  message::AppendRecord(delivery.record, encoded);
  delivery.large_record = SharedBytes(std::move(encoded));
  ByteReader reader(delivery.large_record.view());
  delivery.record = message::ReadRecord(reader);
}

}  // namespace

size_t FeedCost(const PeerMessage& feed) {
  size_t cost = feed.envelope.feed().events_size() * sizeof(proto::ShardEvent);
  for (const SharedBytes& payload : feed.payloads) cost += payload.size();
  return cost;
}

size_t EncodeDeliveries(std::span<const queue::HeldDelivery> deliveries,
                        std::vector<SharedBytes>& payloads, DeliveryExtras extras) {
  const size_t usual_prefix = extras.receipts ? 32 : 12;
  size_t list_size = usual_prefix;
  for (const queue::HeldDelivery& held : deliveries) {
    list_size += usual_prefix + (IsLarge(held) ? 0 : held.record.size());
  }
  std::string list;
  list.reserve(list_size);
  PutVarint(list, std::ranges::count_if(deliveries, IsLarge));
  for (const queue::HeldDelivery& held : deliveries) {
    const std::string_view inlined = IsLarge(held) ? "" : held.record.view();
    PutVarint(list, held.number);
    PutVarint(list, (uint64_t{held.delivery_count} * 2) + (held.redelivered ? 1 : 0));
    if (extras.history && held.redelivered) {
      PutVarint(list, held.failures);
      PutVarint(list, held.annotations.size());
      list.append(held.annotations.view());
    }
    if (extras.receipts) {
      PutFixed(list, held.receipt.series);
      PutVarint(list, held.receipt.number);
      PutVarint(list, held.receipt.floor);
    }
    PutVarint(list, inlined.size());
    list.append(inlined);
  }
  size_t size = payloads.emplace_back(std::move(list)).size();
  for (const queue::HeldDelivery& held : deliveries) {
    if (IsLarge(held)) size += payloads.emplace_back(held.record).size();
  }
  return size;
}

DeliveryReader::DeliveryReader(std::span<const SharedBytes>& payloads, DeliveryExtras extras)
    : list_(payloads.front().view()), extras_(extras) {
  large_records_ = payloads.subspan(1, std::min<uint64_t>(list_.Varint(), payloads.size() - 1));
  payloads = payloads.subspan(1 + large_records_.size());
}

std::optional<Delivery> DeliveryReader::Next() {
  Delivery delivery;
  delivery.number = list_.Varint();
  const uint64_t history = list_.Varint();
  delivery.redelivered = history % 2 == 1;
  delivery.delivery_count = history / 2;
  std::string_view annotations;
  if (extras_.history && delivery.redelivered) {
    delivery.failures = static_cast<uint32_t>(list_.Varint());
    annotations = list_.Bytes(list_.Varint());
  }
  if (extras_.receipts)
    delivery.receipt = {list_.Fixed<uint64_t>(), list_.Varint(), list_.Varint()};
  std::string_view bytes = list_.Bytes(list_.Varint());
  if (bytes.empty() && !large_records_.empty()) {
    delivery.large_record = large_records_.front();
    large_records_ = large_records_.subspan(1);
    bytes = delivery.large_record.view();
  }
  delivery.cost = queue::DeliveryCost(bytes.size());
  ByteReader record(bytes);
  delivery.record = message::ReadRecord(record);
  if (!list_.ok() || !record.ok()) return std::nullopt;
  if (!annotations.empty()) Annotate(annotations, delivery);
  return delivery;
}

void Subscriber::Follow(MemberId source) {
  const bool is_poll_due = polls_.Beats(context_.loop.Now());
  if (source != source_) {
    Send(/*end=*/true);
    source_ = source;
    Restart();
  } else if (is_poll_due) {
    Send(/*end=*/false);
  }
}

bool Subscriber::Accept(const PeerMessage& feed) {
  const proto::Feed& header = feed.envelope.feed();
  if (header.epoch() != epoch_) return false;
  if (header.first_event() != next_event_) {
    Restart();
    return false;
  }
  next_event_ += header.events_size();
  unacknowledged_cost_ += FeedCost(feed);
  if (unacknowledged_cost_ >= kFeedWindow / 4) Send(/*end=*/false);
  return true;
}

void Subscriber::Restart() {
  ++epoch_;
  Send(/*end=*/false);
}

void Subscriber::Send(bool end) {
  if (!source_) return;
  PeerMessage message = PeerMessage::ForGroup(shard_);
  proto::Subscribe& subscribe = *message.envelope.mutable_subscribe();
  SetSender(subscribe, context_.sender());
  subscribe.set_epoch(epoch_);
  subscribe.set_next_event(next_event_);
  subscribe.set_end(end);
  const proto::Placement* placement = catalog::FindPlacement(context_.roster(), shard_);
  subscribe.set_awaits_repair(placement != nullptr && placement->predecessor() != 0);
  unacknowledged_cost_ = 0;
  context_.messenger.Send(source_, std::move(message));
}

}  // namespace quorate::cluster
