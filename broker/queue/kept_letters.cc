// What a queue does with the messages that left through its outbox and found no target.

#include <algorithm>
#include <utility>
#include <vector>

#include "broker/queue/queue.h"

namespace quorate::queue {

void Queue::TakeBack(uint64_t number, const Record& record, SharedBytes encoded) {
  if (outbox_ == nullptr || !outbox_->Contains(number)) return;
  TrimOutbox(number);
  if (record.demise) {
    Park(kKeptLane, record, std::move(encoded));
    ++kept_.messages;
    kept_.body_bytes += record.body.size();
    context_.changed_keepers.insert(id_);
  } else if (!config_.holds_delayed()) {
    // Like a requeued message, it had its room already, and is no duplicate of itself.
    Append(record, std::move(encoded));
  }
}

IdRange Queue::kept_ids() const {
  const Lane* lane = FindLane(kKeptLane);
  return lane == nullptr ? IdRange{} : IdRange{lane->tail() - kept_.messages, lane->tail()};
}

std::vector<OutboxMessage> Queue::ReadKept(IdRange ids) const {
  const IdRange kept = kept_ids();
  const Lane* lane = FindLane(kKeptLane);
  std::vector<OutboxMessage> letters;
  for (uint64_t id = std::max(ids.begin, kept.begin); id < std::min(ids.end, kept.end); ++id) {
    letters.push_back({.reason = OutboxReason::kKept,
                       .lane = lane->id(),
                       .id = id,
                       .record = lane->cache().Record(id)});
  }
  return letters;
}

void Queue::RetryKept() {
  if (kept_.messages == 0) return;
  AddToOutbox(kKeptLane, kept_ids(), kept_.body_bytes, OutboxReason::kKept);
  kept_ = {};
}

void Queue::DropKept() {
  if (kept_.messages == 0) return;
  FindLane(kKeptLane)->Release(kept_ids());
  kept_ = {};
  context_.changed_keepers.erase(id_);
}

bool Queue::IsAnswerable() const {
  return kept_.messages > 0 ||
         (outbox_size() > 0 && (config_.keeps_dead_letters() || outbox_->has_returnable()));
}

}  // namespace quorate::queue
