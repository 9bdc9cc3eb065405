#include "broker/queue/consumers/sender.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace quorate::queue {
namespace {

bool Covers(const proto::ShardCommand::EndIncarnations& ended, uint64_t incarnation) {
  return incarnation <= ended.through() &&
         std::find(ended.live().begin(), ended.live().end(), incarnation) == ended.live().end();
}

}  // namespace

void Sender::BeginBatch(uint64_t seen) {
  ++next_sequence_;
  tracker_.Touch({RecordKind::kSender, KeyOwner(id_)});
  const uint64_t end = std::min(seen, next_event() - 1) + 1;
  if (end <= first_event_) return;
  tracker_.TouchPages(RecordKind::kEvents, KeyOwner(id_), 0, {first_event_, end});
  events_.pop_front(end - first_event_);
  first_event_ = end;
}

std::span<const proto::ShardEvent> Sender::Events(uint64_t from) const {
  return std::span(events_).subspan(std::clamp(from, first_event_, next_event()) - first_event_);
}

proto::ShardEvent& Sender::NewEvent() {
  tracker_.Touch({RecordKind::kEvents, KeyOwner(id_), 0, next_event() / kPageSize});
  notified_.insert(id_);
  events_.push_back({});
  return events_.back();
}

Consumer* Sender::FindConsumer(ConsumerId id) const {
  const auto found = consumers_.find(id);
  return found == consumers_.end() ? nullptr : found->second.get();
}

Consumer* Sender::FirstConsumer() const {
  return consumers_.empty() ? nullptr : consumers_.begin()->second.get();
}

Consumer& Sender::AddConsumer(ConsumerId id, Queue& queue) {
  CHECK(!consumers_.contains(id));
  Consumer& consumer = *(consumers_[id] = std::make_unique<Consumer>());
  consumer.sender = this;
  consumer.id = id;
  consumer.queue = &queue;
  Touch(consumer);
  return consumer;
}

void Sender::RemoveConsumer(const Consumer& consumer) {
  // Nobody could settle its messages any more.
  CHECK(consumer.held.empty());
  // QueueContext::delivered_to would still point at it.
  CHECK(consumer.unannounced == 0);
  Touch(consumer);
  consumers_.erase(ConsumerId(consumer.id));
}

void Sender::Touch(const Consumer& consumer, IdRange numbers) {
  tracker_.Touch({RecordKind::kConsumer, KeyOwner(id_), consumer.id.value()});
  tracker_.TouchPages(RecordKind::kHeld, KeyOwner(id_), consumer.id.value(), numbers);
}

void Sender::Save(proto::SavedSender& saved) const {
  saved.set_next_sequence(next_sequence_);
  saved.set_first_event(first_event_);
}

void Sender::SaveEvents(uint64_t page, proto::SavedEvents& saved) const {
  const IdRange numbers = PageRange(page);
  const uint64_t end = std::min(numbers.end, next_event());
  for (uint64_t number = std::max(numbers.begin, first_event_); number < end; ++number) {
    *saved.add_events() = events_[number - first_event_];
  }
}

void Sender::Restore(const proto::SavedSender& saved) {
  next_sequence_ = saved.next_sequence();
  first_event_ = saved.first_event();
}

bool Sender::RestoreEvents(uint64_t page, const proto::SavedEvents& saved) {
  if (page != next_event() / kPageSize) return false;
  for (const proto::ShardEvent& event : saved.events()) events_.push_back(event);
  return true;
}

Sender* SenderTable::Find(SenderId id) const {
  const auto found = senders_.find(id);
  return found == senders_.end() ? nullptr : found->second.get();
}

Sender& SenderTable::FindOrAdd(SenderId id) {
  std::unique_ptr<Sender>& sender = senders_[id];
  if (sender == nullptr) sender = std::make_unique<Sender>(id, tracker_, notified_);
  return *sender;
}

void SenderTable::Remove(SenderId id) {
  const Sender* sender = Find(id);
  CHECK(sender != nullptr && sender->FirstConsumer() == nullptr);
  senders_.erase(id);
  notified_.erase(id);
  tracker_.Touch({RecordKind::kSender, KeyOwner(id)});
  tracker_.TouchAll(RecordKind::kEvents, KeyOwner(id));
}

std::vector<SenderId> SenderTable::Ids() const {
  std::vector<SenderId> ids;
  ids.reserve(senders_.size());
  for (const auto& [id, sender] : senders_) ids.push_back(id);
  return ids;
}

std::vector<SenderId> SenderTable::TakeNotified() {
  std::vector<SenderId> ids(notified_.begin(), notified_.end());
  notified_.clear();
  return ids;
}

bool SenderTable::HasEnded(Incarnation incarnation) const {
  return incarnation && Covers(ended_, incarnation.value());
}

void SenderTable::NoteEnded(const proto::ShardCommand::EndIncarnations& ended) {
  const uint64_t through = std::max(ended_.through(), ended.through());
  std::vector<uint64_t> live(ended_.live().begin(), ended_.live().end());
  live.insert(live.end(), ended.live().begin(), ended.live().end());
  std::erase_if(live, [&](uint64_t incarnation) {
    return incarnation > through || Covers(ended_, incarnation) || Covers(ended, incarnation);
  });
  std::sort(live.begin(), live.end());
  ended_.set_through(through);
  ended_.mutable_live()->Assign(live.begin(), std::unique(live.begin(), live.end()));
}

}  // namespace quorate::queue
