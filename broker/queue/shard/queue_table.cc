#include "broker/queue/shard/queue_table.h"

#include <algorithm>
#include <cstdint>

#include "base/log.h"

namespace quorate::queue {
namespace {

// Delayed messages leave in any order. In small segments, each costs a short read, and one that
// waits long keeps few of its neighbours on disk.
constexpr size_t kDelayedSegmentBytes = size_t{8} << 10;

void AddStoredTails(const Queue& queue, std::vector<LiveIds>& tails) {
  for (const Lane& lane : queue.lanes()) {
    const uint64_t tail = lane.cache().stored_tail();
    if (tail > 1) tails.push_back({.lane = lane.id(), .tail = tail});
  }
}

}  // namespace

Queue* QueueTable::Find(QueueId id) const {
  Queue* queue = FindEvenIfDeleted(id);
  return queue == nullptr || queue->deleted() ? nullptr : queue;
}

Queue* QueueTable::FindEvenIfDeleted(QueueId id) const {
  const auto found = slots_.find(id);
  return found == slots_.end() ? nullptr : found->second.queue.get();
}

std::vector<const Queue*> QueueTable::All() const {
  std::vector<const Queue*> queues;
  queues.reserve(slots_.size());
  for (const auto& [id, slot] : slots_) queues.push_back(slot.queue.get());
  std::sort(queues.begin(), queues.end(),
            [](const Queue* left, const Queue* right) { return left->id() < right->id(); });
  return queues;
}

void QueueTable::Visit(absl::FunctionRef<void(const Queue&)> visit) const {
  for (const auto& [id, slot] : slots_) visit(*slot.queue);
}

Queue& QueueTable::Add(std::unique_ptr<Queue> queue) {
  Slot& slot = slots_[queue->id()];
  CHECK(slot.queue == nullptr);
  slot.queue = std::move(queue);
  if (slot.queue->deleted()) ++lingering_;
  SetTimer(slot, slot.queue->wakeup());
  return *slot.queue;
}

std::unique_ptr<Queue> QueueTable::Replace(std::unique_ptr<Queue> queue) {
  Slot& slot = slots_.at(queue->id());
  slot.queue->Uncount();
  return std::exchange(slot.queue, std::move(queue));
}

void QueueTable::OnLoaded() {
  for (auto& [id, slot] : slots_) slot.queue->Recount();
}

void QueueTable::Delete(Queue& queue) {
  MarkChanged(queue);
  queue.MarkDeleted();
  ++lingering_;
  deleted_.push_back(queue.id());
  RemoveIfDrained(queue);
}

void QueueTable::RemoveIfDrained(Queue& queue) {
  // What a delayed exchange held has nowhere to go without it.
  if (!queue.deleted() || (queue.outbox_size() > 0 && !queue.config().holds_delayed())) return;
  const QueueId id = queue.id();
  for (const RecordKind kind : {RecordKind::kQueue, RecordKind::kDelays, RecordKind::kOutbox}) {
    tracker_.TouchAll(kind, id.value());
  }
  AddStoredTails(queue, removed_);
  queue.Uncount();
  work_.erase(id);
  SetTimer(slots_[id], kNever);
  slots_.erase(id);
  CHECK(lingering_ > 0);
  --lingering_;
}

void QueueTable::MarkChanged(const Queue& queue) { MarkChanged(slots_[queue.id()]); }

Queue* QueueTable::FindToChange(QueueId id) {
  const auto found = slots_.find(id);
  if (found == slots_.end() || found->second.queue->deleted()) return nullptr;
  MarkChanged(found->second);
  return found->second.queue.get();
}

void QueueTable::MarkChanged(Slot& slot) {
  if (std::exchange(slot.changed, true)) return;
  slot.queue->BreakSeal();
  changed_.push_back(slot.queue->id());
  tracker_.Touch({RecordKind::kQueue, slot.queue->id().value()});
}

Queue* QueueTable::NextChanged() {
  for (; !changed_.empty(); changed_.pop_front()) {
    if (Queue* queue = FindEvenIfDeleted(changed_.front())) return queue;
  }
  return nullptr;
}

void QueueTable::OnAdvanced(Queue& queue) {
  CHECK(!changed_.empty() && changed_.front() == queue.id());
  changed_.pop_front();
  Slot& slot = slots_[queue.id()];
  CHECK(slot.changed);
  slot.changed = false;
  SetTimer(slot, queue.wakeup());
  MarkWarm(slot);
  NoteIndexWants(queue);
  if (const uint64_t work = queue.TakeWork(); work > 0) work_[queue.id()] += work;
}

std::optional<WallTime> QueueTable::NextWakeup() const {
  if (timers_.empty()) return std::nullopt;
  return timers_.begin()->first;
}

Queue* QueueTable::FirstDue(WallTime now) const {
  if (timers_.empty() || timers_.begin()->first > now) return nullptr;
  Queue* queue = FindEvenIfDeleted(timers_.begin()->second);
  // A stale timer would hold up all behind it.
  CHECK(queue != nullptr && queue->wakeup() == timers_.begin()->first);
  return queue;
}

void QueueTable::ProvideIndex(LaneId lane_id, const std::vector<MessageMeta>& index) {
  Queue* queue = Find(lane_id.queue);
  Lane* lane = queue == nullptr ? nullptr : queue->FindLane(lane_id.lane);
  if (lane == nullptr || !lane->cache().ProvideIndex(lane->head(), index)) return;
  MarkWarm(slots_[lane_id.queue]);
  NoteIndexWants(*queue);
}

std::vector<LiveIds> QueueTable::StoredTails() const {
  std::vector<LiveIds> tails = removed_;
  for (const auto& [id, slot] : slots_) {
    // No checkpoint would visit it.
    CHECK(slot.warm || slot.changed || std::ranges::all_of(slot.queue->lanes(), &Lane::IsCold));
    AddStoredTails(*slot.queue, tails);
  }
  return tails;
}

SegmentChanges QueueTable::TakeSegmentChanges() {
  // A queue becomes warm only when it is advanced.
  CHECK(changed_.empty());
  SegmentChanges changes;
  std::sort(warm_.begin(), warm_.end());
  for (const QueueId id : warm_) {
    Queue* queue = FindEvenIfDeleted(id);
    if (queue == nullptr) continue;
    const size_t piece_bytes = queue->config().holds_delayed() ? kDelayedSegmentBytes : SIZE_MAX;
    // In the order of their keys, which RocksDB inserts faster.
    for (auto lane = queue->lanes().rbegin(); lane != queue->lanes().rend(); ++lane) {
      lane->TakeSegmentChanges(piece_bytes, changes);
    }
  }
  std::vector<QueueId>& deleted = changes.deleted_queues;
  for (const LiveIds& lane : std::exchange(removed_, {})) deleted.push_back(lane.lane.queue);
  deleted.erase(std::unique(deleted.begin(), deleted.end()), deleted.end());
  return changes;
}

void QueueTable::OnCheckpointWritten() { Evict(&LaneCache::OnCheckpointWritten); }

void QueueTable::TrimCache() { Evict(&LaneCache::Trim); }

UnstoredBytes QueueTable::Unstored() const {
  UnstoredBytes unstored;
  for (const QueueId id : warm_) {
    const Queue* queue = FindEvenIfDeleted(id);
    if (queue == nullptr) continue;
    uint64_t& bytes = queue->has_takers() ? unstored.awaited : unstored.backlog;
    for (const Lane& lane : queue->lanes()) bytes += lane.cache().unstored_bytes();
  }
  return unstored;
}

void QueueTable::Evict(void (LaneCache::*evict)(uint64_t head, bool has_consumers)) {
  for (const QueueId id : std::exchange(warm_, {})) {
    const auto found = slots_.find(id);
    if (found == slots_.end()) continue;
    Slot& slot = found->second;
    slot.warm = false;
    for (Lane& lane : slot.queue->lanes()) {
      (lane.cache().*evict)(lane.head(), slot.queue->has_takers());
      if (!lane.IsCold()) MarkWarm(slot);
    }
  }
}

void QueueTable::MarkWarm(Slot& slot) {
  if (!std::exchange(slot.warm, true)) warm_.push_back(slot.queue->id());
}

void QueueTable::SetTimer(Slot& slot, WallTime time) {
  if (time == slot.timer) return;
  const QueueId id = slot.queue->id();
  timers_.erase({std::exchange(slot.timer, time), id});
  if (time != kNever) timers_.emplace(time, id);
  CHECK(timers_.size() <= slots_.size());
}

void QueueTable::NoteIndexWants(Queue& queue) {
  for (Lane& lane : queue.lanes()) {
    if (const auto from = lane.cache().TakeIndexWant(lane.head(), queue.has_subscribers())) {
      index_wants_.push_back({lane.id(), *from, lane.cache().reach() / 2});
    }
  }
}

}  // namespace quorate::queue
