#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/bytes.h"
#include "base/fifo.h"
#include "base/segment.h"

namespace quorate::queue {

// What one replica has in memory of one lane: its latest messages, and the index of the messages
// at its head. None of it is replicated, so no decision may depend on what it holds.
class LaneCache {
 public:
  // Everything below `tail` is on disk.
  explicit LaneCache(uint64_t tail)
      : recent_begin_(tail), evicted_(tail), stored_(tail), written_(tail) {}

  // Ids are consecutive.
  void Append(StoredMessage message) {
    unstored_bytes_ += message.record.size() + sizeof(StoredMessage);
    recent_.push_back(std::move(message));
  }
  // The ids from the tail up to this one are dead. The head will never be below it.
  void SkipTo(uint64_t id);

  // Null if it is only on disk.
  const MessageMeta* HeadMeta(uint64_t head) const {
    if (head >= recent_begin_) return &recent_[head - recent_begin_].meta;
    return index_.empty() ? nullptr : &index_.front();
  }
  // Empty if it is only on disk.
  SharedBytes Record(uint64_t id) const {
    return id >= recent_begin_ ? recent_[id - recent_begin_].record : Earlier(id).record;
  }
  // Likewise, with its meta.
  StoredMessage Message(uint64_t id) const {
    return id >= recent_begin_ ? recent_[id - recent_begin_] : Earlier(id);
  }

  // It has every live message with this id or a higher one, and the disk has the others.
  uint64_t first_cached() const { return evicted_; }
  // Visits the live messages that it has from that id on, until `visit` returns false.
  void Visit(uint64_t from, absl::FunctionRef<bool(const StoredMessage&)> visit) const;

  void OnHeadAdvanced() {
    ++taken_;
    if (!index_.empty()) index_.pop_front();
  }
  void OnPurged() { index_.clear(); }
  void Release(IdRange ids);

  // How much of the index is worth its memory. That follows the pace at which messages are taken,
  // so a long backlog behind a slow consumer costs no more than a short one.
  size_t reach() const;
  // Returns whether it learned anything.
  bool ProvideIndex(uint64_t head, const std::vector<MessageMeta>& index);
  // The id from which the index should be read ahead, if that has not been asked already.
  std::optional<uint64_t> TakeIndexWant(uint64_t head, bool has_consumers);

  // No id from here on has been given to a checkpoint.
  uint64_t stored_tail() const { return stored_; }
  uint64_t unstored_bytes() const { return unstored_bytes_; }
  std::vector<StoredMessage> TakeUnstored();
  void OnCheckpointWritten(uint64_t head, bool has_consumers);
  void Trim(uint64_t head, bool has_consumers);
  bool empty() const { return recent_.empty() && earlier_.empty() && index_.empty(); }

 private:
  StoredMessage Earlier(uint64_t id) const;
  void Evict(uint64_t end, uint64_t head, bool keep_index);
  void ExtendIndex(const MessageMeta& meta);

  // Up to the lane's tail. A dead message has no record.
  Fifo<StoredMessage> recent_;
  uint64_t recent_begin_;
  uint64_t evicted_;
  // What was in `recent_` before a SkipTo(), by rising id.
  std::vector<StoredMessage> earlier_;
  // Consecutive, from the lane's head, and below `recent_begin_`.
  Fifo<MessageMeta> index_;
  // The tail at the last checkpoint that was taken, and at the last that was written.
  uint64_t stored_;
  uint64_t written_;
  uint64_t unstored_bytes_ = 0;
  // Since the last checkpoint was written, and between the two before.
  uint64_t taken_ = 0;
  uint64_t taken_before_ = 0;
  // The most that `index_` has held since its memory was last freed.
  uint32_t index_peak_ = 0;
  bool index_requested_ = false;
};

}  // namespace quorate::queue
