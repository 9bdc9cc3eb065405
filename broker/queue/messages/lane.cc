#include "broker/queue/messages/lane.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::queue {

void Lane::Append(uint32_t body_size, WallTime deadline, EncodedRecord record) {
  // The cache takes a message without a record for dead.
  CHECK(!record.bytes.empty());
  const MessageMeta meta{tail_++, body_size, static_cast<uint32_t>(record.bytes.size()), deadline};
  if (deadline != kNever) expiring_end_ = tail_;
  cache_.Append({meta, std::move(record.bytes), record.shared});
}

void Lane::CopyIn(const MessageMeta& meta, EncodedRecord record) {
  cache_.SkipTo(meta.id);
  cache_.Append({meta, std::move(record.bytes), record.shared});
  head_ = tail_ = meta.id + 1;
}

void Lane::Inherit(Lane copy) {
  copy.cache_.SkipTo(tail_);
  for (const auto& [begin, end] : dead_.runs()) copy.Release({begin, end});
  released_ = std::move(copy.released_);
  cache_ = std::move(copy.cache_);
}

std::optional<WallTime> Lane::FrontDeadline() {
  if (!returned_.empty()) return returned_.begin()->second.meta.deadline;
  if (head_ >= expiring_end_) return kNever;
  if (!head_deadline_) {
    if (const MessageMeta* meta = cache_.HeadMeta(head_)) head_deadline_ = meta->deadline;
  }
  return head_deadline_;
}

TakenMessage Lane::Take() {
  if (!returned_.empty()) {
    const TakenMessage message = returned_.begin()->second;
    returned_.erase(returned_.begin());
    TouchReturned(message.meta.id);
    return message;
  }
  CHECK(head_ < tail_);
  const TakenMessage message{.meta = *cache_.HeadMeta(head_), .lane = id_.lane};
  CHECK(message.meta.id == head_);
  ++head_;
  head_deadline_.reset();
  cache_.OnHeadAdvanced();
  return message;
}

bool Lane::StepOverHead() {
  CHECK(head_ < tail_);
  const MessageMeta* meta = cache_.HeadMeta(head_);
  if (meta == nullptr) return false;
  CHECK(meta->id == head_);
  GiveBack({.meta = *meta, .lane = id_.lane});
  ++head_;
  head_deadline_.reset();
  cache_.OnHeadAdvanced();
  return true;
}

std::optional<TakenMessage> Lane::TakeReturned(uint64_t id) {
  const auto taken = returned_.extract(id);
  if (!taken) return std::nullopt;
  TouchReturned(id);
  return taken.mapped();
}

void Lane::GiveBack(const TakenMessage& message) {
  const size_t before = returned_.size();
  returned_.emplace_hint(returned_.end(), message.meta.id, message);
  // Otherwise the message had two holders.
  CHECK(returned_.size() == before + 1);
  TouchReturned(message.meta.id);
}

bool Lane::Release(IdRange ids) {
  const bool were_live = dead_.Add(ids);
  const uint64_t stored_tail = cache_.stored_tail();
  if (ids.begin < stored_tail) released_.Add({ids.begin, std::min(ids.end, stored_tail)});
  cache_.Release(ids);
  return were_live;
}

void Lane::Purge() {
  for (const auto& [id, message] : returned_) {
    TouchReturned(id);
    Release(message.ids());
  }
  returned_.clear();
  Release({head_, tail_});
  head_ = tail_;
  head_deadline_.reset();
  cache_.OnPurged();
}

void Lane::IssueReceipt(uint64_t id, uint64_t era) {
  // The era is random, and no two lanes of the shard have the same sum.
  constexpr int kLaneBits = 16;
  series_.Assign(id, era == 0 ? 0 : era + (id_.queue.value() << kLaneBits) + id_.lane, FirstLive());
}

LiveIds Lane::Live() const {
  LiveIds live{.lane = id_, .tail = tail_};
  uint64_t next = 1;
  for (const auto& [begin, end] : dead_.runs()) {
    if (next < begin) live.ranges.push_back({next, begin});
    next = end;
  }
  if (next < tail_) live.ranges.push_back({next, tail_});
  return live;
}

void Lane::TakeSegmentChanges(size_t piece_bytes, SegmentChanges& changes) {
  size_t room = 0;
  for (StoredMessage& message : cache_.TakeUnstored()) {
    if (room == 0) {
      changes.added.push_back({id_});
      room = piece_bytes;
    }
    room -= std::min(room, message.record.size());
    changes.added.back().messages.push_back(std::move(message));
  }
  CHECK(cache_.stored_tail() == tail_);
  IdRange dead;
  for (const auto& [begin, end] : released_.runs()) {
    if (begin < dead.end) {
      changes.dead.back().released.end = end;
    } else {
      dead = dead_.RunAround(begin);
      changes.dead.push_back({.lane = id_, .released = {begin, end}, .dead = dead});
    }
  }
  released_.Clear();
}

bool Lane::IsCold() const {
  return cache_.empty() && released_.empty() && cache_.stored_tail() == tail_;
}

void Lane::Save(proto::SavedLane& saved) const {
  // Restore() would refuse it, and blame the disk.
  CHECK(head_ >= 1 && head_ <= tail_ && expiring_end_ <= tail_);
  CHECK(returned_.empty() || returned_.rbegin()->first < head_);
  saved.set_number(id_.lane);
  saved.set_head(head_);
  saved.set_tail(tail_);
  saved.set_expiring_end(expiring_end_);
  series_.Save(saved);
  if (head_deadline_) saved.set_head_deadline(ToMilliseconds(*head_deadline_));
}

void Lane::SaveReturned(uint64_t page, proto::SavedMessages& saved) const {
  const IdRange ids = PageRange(page);
  for (auto it = returned_.lower_bound(ids.begin); it != returned_.end() && it->first < ids.end;
       ++it) {
    SaveMessage(0, it->second, saved);
  }
}

bool Lane::Restore(const proto::SavedLane& saved) {
  head_ = saved.head();
  tail_ = saved.tail();
  expiring_end_ = saved.expiring_end();
  if (saved.has_head_deadline()) head_deadline_ = FromMilliseconds(saved.head_deadline());
  dead_.Add({1, head_});
  cache_ = LaneCache(tail_);
  return head_ >= 1 && head_ <= tail_ && expiring_end_ <= tail_ && series_.Restore(saved);
}

void Lane::TouchReturned(uint64_t id) {
  tracker_->Touch({RecordKind::kReturned, id_.queue.value(), id_.lane, id / kPageSize});
}

}  // namespace quorate::queue
