#include "broker/queue/consumers/reserves.h"

#include <algorithm>

#include "base/log.h"
#include "broker/queue/consumers/sender.h"

namespace quorate::queue {
namespace {

bool HasRoomToReserve(const Consumer& consumer, uint64_t cost) {
  const Reserve& reserve = consumer.reserve;
  return reserve.size < reserve.wanted && reserve.recall != proto::ShardEvent::Recall::AT_ONCE &&
         reserve.cost + cost <= kMostReservedCost &&
         consumer.window_used + cost < kConsumerWindow && !consumer.needs_loans &&
         consumer.prefetch != 0 && consumer.held.size() >= consumer.prefetch;
}

}  // namespace

void Reserves::SetWanted(Consumer& consumer, uint32_t count) {
  if (members_.size() >= kMostMembers && std::ranges::find(members_, &consumer) == members_.end()) {
    return;
  }
  consumer.reserve.wanted = std::min(count, kMostReservedMessages);
  consumer.sender->Touch(consumer);
  UpdateMembership(consumer);
}

Consumer* Reserves::Neediest(const ConsumerSet& consumers, uint64_t cost) const {
  Consumer* neediest = nullptr;
  for (Consumer* member : members_) {
    if ((neediest == nullptr || member->reserve.size < neediest->reserve.size) &&
        HasRoomToReserve(*member, cost) && consumers.IsFavoured(*member)) {
      neediest = member;
    }
  }
  return neediest;
}

void Reserves::Add(Consumer& consumer, const TakenMessage& message) {
  if (consumer.reserve.size == 0) consumer.reserve.first = consumer.next_number - 1;
  consumer.reserve.recall = proto::ShardEvent::Recall::NONE;
  Restore(consumer, message);
}

void Reserves::Restore(Consumer& consumer, const TakenMessage& message) {
  ++consumer.reserve.size;
  consumer.reserve.cost += static_cast<uint32_t>(DeliveryCost(message.meta.record_size));
  ++length_.messages;
  length_.body_bytes += message.meta.body_size;
  if (consumer.reserve.size == 1) UpdateMembership(consumer);
}

void Reserves::Remove(Consumer& consumer, uint64_t end,
                      absl::FunctionRef<void(const TakenMessage&)> on_removed) {
  Reserve& reserve = consumer.reserve;
  if (reserve.size == 0 || end <= reserve.first) return;
  consumer.held.ForEach(
      {reserve.first, end}, [&](uint64_t /*number*/, const TakenMessage& message) {
        --reserve.size;
        reserve.cost -= static_cast<uint32_t>(DeliveryCost(message.meta.record_size));
        --length_.messages;
        length_.body_bytes -= message.meta.body_size;
        on_removed(message);
      });
  reserve.first = reserve.size == 0 ? 0 : end;
  consumer.sender->Touch(consumer);
  if (reserve.size == 0) UpdateMembership(consumer);
}

void Reserves::Recall(Consumer& consumer, Urgency urgency) {
  if (urgency <= consumer.reserve.recall) return;
  consumer.reserve.recall = urgency;
  consumer.sender->Touch(consumer);
  proto::ShardEvent::Recall& event = *consumer.sender->NewEvent().mutable_recall();
  event.set_consumer(consumer.id.value());
  event.set_urgency(urgency);
}

void Reserves::Forget(Consumer& consumer) {
  CHECK(consumer.reserve.size == 0);
  consumer.reserve = {};
  consumer.sender->Touch(consumer);
  UpdateMembership(consumer);
}

void Reserves::UpdateMembership(Consumer& consumer) {
  std::erase(members_, &consumer);
  if (consumer.reserve.wanted == 0 && consumer.reserve.size == 0) return;
  members_.insert(std::ranges::upper_bound(members_, consumer.arrival, {}, &Consumer::arrival),
                  &consumer);
}

}  // namespace quorate::queue
