#include "broker/queue/messages/lane_cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/log.h"

namespace quorate::queue {
namespace {

constexpr uint64_t kShortestReach = 64;
constexpr uint64_t kLongestReach = 32768;

uint64_t IdOf(const StoredMessage& message) { return message.meta.id; }

}  // namespace

void LaneCache::SkipTo(uint64_t id) {
  if (id == recent_begin_ + recent_.size()) return;
  CHECK(id > recent_begin_ + recent_.size() && index_.empty());
  std::ranges::move(recent_, std::back_inserter(earlier_));
  recent_.clear();
  recent_begin_ = id;
}

StoredMessage LaneCache::Earlier(uint64_t id) const {
  const auto found = std::ranges::lower_bound(earlier_, id, {}, IdOf);
  return found != earlier_.end() && found->meta.id == id ? *found : StoredMessage();
}

void LaneCache::Visit(uint64_t from, absl::FunctionRef<bool(const StoredMessage&)> visit) const {
  for (auto it = std::ranges::lower_bound(earlier_, from, {}, IdOf); it != earlier_.end(); ++it) {
    if (!it->record.empty() && !visit(*it)) return;
  }
  for (uint64_t i = std::max(from, recent_begin_) - recent_begin_; i < recent_.size(); ++i) {
    if (!recent_[i].record.empty() && !visit(recent_[i])) return;
  }
}

void LaneCache::Release(IdRange ids) {
  CHECK(ids.end <= recent_begin_ + recent_.size());
  const auto release = [this](StoredMessage& message) {
    const size_t size = std::exchange(message.record, {}).size();
    if (message.meta.id >= stored_ && size > 0) unstored_bytes_ -= size + sizeof(StoredMessage);
  };
  for (auto it = std::ranges::lower_bound(earlier_, ids.begin, {}, IdOf);
       it != earlier_.end() && it->meta.id < ids.end; ++it) {
    release(*it);
  }
  for (uint64_t id = std::max(ids.begin, recent_begin_); id < ids.end; ++id) {
    release(recent_[id - recent_begin_]);
  }
  size_t dead = 0;
  while (dead < recent_.size() && recent_[dead].record.empty()) ++dead;
  if (dead == 0) return;
  recent_.pop_front(dead);
  recent_begin_ += dead;
}

size_t LaneCache::reach() const {
  return std::clamp(2 * std::max(taken_, taken_before_), kShortestReach, kLongestReach);
}

void LaneCache::ExtendIndex(const MessageMeta& meta) {
  CHECK(index_.empty() || meta.id == index_.back().id + 1);
  index_.push_back(meta);
  index_peak_ = std::max<uint32_t>(index_peak_, index_.size());
}

bool LaneCache::ProvideIndex(uint64_t head, const std::vector<MessageMeta>& index) {
  index_requested_ = false;
  const size_t before = index_.size();
  const size_t most = reach();
  for (const MessageMeta& meta : index) {
    if (index_.size() >= most) break;
    if (meta.id == head + index_.size() && meta.id < recent_begin_) ExtendIndex(meta);
  }
  return index_.size() > before;
}

std::optional<uint64_t> LaneCache::TakeIndexWant(uint64_t head, bool has_consumers) {
  const uint64_t next = head + index_.size();
  if (index_requested_ || next >= recent_begin_ || index_.size() >= reach() / 2 ||
      !(has_consumers || taken_ > 0)) {
    return std::nullopt;
  }
  index_requested_ = true;
  return next;
}

std::vector<StoredMessage> LaneCache::TakeUnstored() {
  const uint64_t tail = recent_begin_ + recent_.size();
  std::vector<StoredMessage> messages;
  uint64_t bytes = 0;
  const auto take = [&](const StoredMessage& message) {
    if (message.record.empty() || message.meta.id < stored_) return;
    messages.push_back(message);
    bytes += message.record.size() + sizeof(StoredMessage);
  };
  std::ranges::for_each(earlier_, take);
  for (uint64_t id = std::max(stored_, recent_begin_); id < tail; ++id) {
    CHECK(recent_[id - recent_begin_].meta.id == id);
    take(recent_[id - recent_begin_]);
  }
  CHECK(bytes == unstored_bytes_);
  stored_ = tail;
  unstored_bytes_ = 0;
  return messages;
}

void LaneCache::OnCheckpointWritten(uint64_t head, bool has_consumers) {
  Evict(has_consumers ? written_ : stored_, head, has_consumers || taken_ > 0);
  written_ = stored_;
  taken_before_ = std::exchange(taken_, 0);
}

void LaneCache::Trim(uint64_t head, bool has_consumers) {
  taken_before_ = 0;
  Evict(written_, head, has_consumers);
}

void LaneCache::Evict(uint64_t end, uint64_t head, bool keep_index) {
  // From `stored_` on, this is the only copy outside the log.
  CHECK(end <= stored_ && stored_ <= recent_begin_ + recent_.size());
  CHECK(index_.empty() || (index_.front().id == head && index_.back().id < recent_begin_));
  const size_t most = keep_index ? reach() : 0;
  for (uint64_t id = head + index_.size(); id >= recent_begin_ && id < end && index_.size() < most;
       ++id) {
    ExtendIndex(recent_[id - recent_begin_].meta);
  }
  if (end > recent_begin_) {
    recent_.pop_front(end - recent_begin_);
    recent_begin_ = end;
  }
  evicted_ = std::max(evicted_, end);
  if (recent_.empty()) recent_.clear();
  earlier_.erase(earlier_.begin(), std::ranges::lower_bound(earlier_, end, {}, IdOf));
  earlier_.shrink_to_fit();
  if (index_.empty() || index_peak_ > 2 * most) {
    const Fifo<MessageMeta> whole = std::exchange(index_, {});
    index_peak_ = 0;
    for (size_t i = 0; i < std::min(most, whole.size()); ++i) ExtendIndex(whole[i]);
  }
}

}  // namespace quorate::queue
