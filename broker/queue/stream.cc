#include "broker/queue/stream.h"

#include <algorithm>
#include <utility>

namespace quorate::queue {
namespace {

bool Covers(const proto::ShardCommand::EndIncarnations& ended, uint64_t incarnation) {
  return incarnation <= ended.through() &&
         std::find(ended.live().begin(), ended.live().end(), incarnation) == ended.live().end();
}

}  // namespace

void Stream::BeginBatch(uint64_t seen) {
  ++next_sequence_;
  ledger_.Touch({RecordKind::kStream, KeyOwner(id_)});
  const uint64_t end = std::min(seen, next_event() - 1) + 1;
  if (end <= first_event_) return;
  ledger_.TouchPages(RecordKind::kEvents, KeyOwner(id_), 0, {first_event_, end});
  events_.pop_front(end - first_event_);
  first_event_ = end;
}

std::span<const proto::ShardEvent> Stream::Events(uint64_t from) const {
  return std::span(events_).subspan(std::clamp(from, first_event_, next_event()) - first_event_);
}

proto::ShardEvent& Stream::NewEvent() {
  ledger_.Touch({RecordKind::kEvents, KeyOwner(id_), 0, next_event() / kPageSize});
  notified_.insert(id_);
  events_.push_back({});
  return events_.back();
}

Consumer* Stream::FindConsumer(ConsumerId id) const {
  const auto found = consumers_.find(id);
  return found == consumers_.end() ? nullptr : found->second.get();
}

Consumer* Stream::FirstConsumer() const {
  return consumers_.empty() ? nullptr : consumers_.begin()->second.get();
}

Consumer& Stream::AddConsumer(ConsumerId id, Queue& queue) {
  Consumer& consumer = *(consumers_[id] = std::make_unique<Consumer>());
  consumer.stream = this;
  consumer.id = id;
  consumer.queue = &queue;
  Touch(consumer);
  return consumer;
}

void Stream::RemoveConsumer(const Consumer& consumer) {
  Touch(consumer);
  consumers_.erase(ConsumerId(consumer.id));
}

void Stream::Touch(const Consumer& consumer, IdRange numbers) {
  ledger_.Touch({RecordKind::kConsumer, KeyOwner(id_), consumer.id.value()});
  ledger_.TouchPages(RecordKind::kHeld, KeyOwner(id_), consumer.id.value(), numbers);
}

void Stream::Save(proto::SavedStream& saved) const {
  saved.set_next_sequence(next_sequence_);
  saved.set_first_event(first_event_);
}

void Stream::SaveEvents(uint64_t page, proto::SavedEvents& saved) const {
  const IdRange numbers = PageRange(page);
  const uint64_t end = std::min(numbers.end, next_event());
  for (uint64_t number = std::max(numbers.begin, first_event_); number < end; ++number) {
    *saved.add_events() = events_[number - first_event_];
  }
}

void Stream::Restore(const proto::SavedStream& saved) {
  next_sequence_ = saved.next_sequence();
  first_event_ = saved.first_event();
}

bool Stream::RestoreEvents(uint64_t page, const proto::SavedEvents& saved) {
  if (page != next_event() / kPageSize) return false;
  for (const proto::ShardEvent& event : saved.events()) events_.push_back(event);
  return true;
}

Stream* StreamTable::Find(StreamId id) const {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : found->second.get();
}

Stream& StreamTable::FindOrAdd(StreamId id) {
  std::unique_ptr<Stream>& stream = streams_[id];
  if (stream == nullptr) stream = std::make_unique<Stream>(id, ledger_, notified_);
  return *stream;
}

void StreamTable::Remove(StreamId id) {
  streams_.erase(id);
  notified_.erase(id);
  ledger_.Touch({RecordKind::kStream, KeyOwner(id)});
  ledger_.TouchAll(RecordKind::kEvents, KeyOwner(id));
}

std::vector<StreamId> StreamTable::Ids() const {
  std::vector<StreamId> ids;
  ids.reserve(streams_.size());
  for (const auto& [id, stream] : streams_) ids.push_back(id);
  return ids;
}

std::vector<StreamId> StreamTable::TakeNotified() {
  std::vector<StreamId> ids(notified_.begin(), notified_.end());
  notified_.clear();
  return ids;
}

bool StreamTable::HasEnded(Incarnation incarnation) const {
  return incarnation && Covers(ended_, incarnation.value());
}

void StreamTable::NoteEnded(const proto::ShardCommand::EndIncarnations& ended) {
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
