#include "broker/queue/lane_cache.h"

#include <algorithm>

namespace quorate::queue {
namespace {

// More index is read ahead when less than this much is left.
constexpr size_t kIndexLowMark = 8192;
// How much index is kept of the messages whose bodies leave memory.
constexpr size_t kIndexKept = 32768;

}  // namespace

void LaneCache::Release(IdRange ids) {
  for (uint64_t id = std::max(ids.begin, recent_begin_); id < ids.end; ++id) {
    const size_t size = std::exchange(recent_[id - recent_begin_].record, {}).size();
    if (id >= stored_ && size > 0) unstored_bytes_ -= size + sizeof(StoredMessage);
  }
  size_t dead = 0;
  while (dead < recent_.size() && recent_[dead].record.empty()) ++dead;
  if (dead == 0) return;
  recent_.pop_front(dead);
  recent_begin_ += dead;
}

bool LaneCache::ProvideIndex(uint64_t head, const std::vector<MessageMeta>& index) {
  index_requested_ = false;
  const size_t before = index_.size();
  for (const MessageMeta& meta : index) {
    if (meta.id == head + index_.size() && meta.id < recent_begin_) index_.push_back(meta);
  }
  return index_.size() > before;
}

std::optional<uint64_t> LaneCache::TakeIndexWant(uint64_t head, bool has_consumers) {
  const uint64_t next = head + index_.size();
  if (index_requested_ || next >= recent_begin_ || index_.size() >= kIndexLowMark ||
      !(has_consumers || head_moved_)) {
    return std::nullopt;
  }
  index_requested_ = true;
  return next;
}

std::vector<StoredMessage> LaneCache::TakeUnstored() {
  const uint64_t tail = recent_begin_ + recent_.size();
  std::vector<StoredMessage> messages;
  for (uint64_t id = std::max(stored_, recent_begin_); id < tail; ++id) {
    const StoredMessage& message = recent_[id - recent_begin_];
    if (!message.record.empty()) messages.push_back(message);
  }
  stored_ = tail;
  unstored_bytes_ = 0;
  return messages;
}

void LaneCache::OnCheckpointWritten(uint64_t head, bool has_consumers) {
  Evict(has_consumers ? written_ : stored_, head, has_consumers || head_moved_);
  written_ = stored_;
  head_moved_ = false;
}

void LaneCache::Trim(uint64_t head, bool has_consumers) { Evict(written_, head, has_consumers); }

void LaneCache::Evict(uint64_t end, uint64_t head, bool keep_index) {
  if (keep_index) {
    for (uint64_t id = head + index_.size();
         id >= recent_begin_ && id < end && index_.size() < kIndexKept; ++id) {
      index_.push_back(recent_[id - recent_begin_].meta);
    }
  }
  if (end > recent_begin_) {
    recent_.pop_front(end - recent_begin_);
    recent_begin_ = end;
  }
  if (recent_.empty()) recent_.clear();
  if (!keep_index || index_.empty()) index_.clear();
}

}  // namespace quorate::queue
