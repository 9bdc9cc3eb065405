#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "base/time.h"
#include "broker/queue/messages/taken_message.h"
#include "broker/queue/model/change_tracker.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// When each message of a delayed exchange is due. The messages lie in one lane in the order of
// their arrival, and this costs about ten bytes for each, whatever the order of their times.
class DelaySchedule {
 public:
  DelaySchedule(QueueId queue, ChangeTracker& tracker) : queue_(queue), tracker_(tracker) {}

  uint64_t size() const { return size_; }
  // kNever if it is empty.
  WallTime NextDue() const;

  void Add(uint64_t id, WallTime due);
  // The id of the message that is due first, or of the oldest among several.
  uint64_t TakeNext();
  // The due times and ids of `count` messages, from the one that TakeNext() would give after
  // `offset` others. It costs time for each page, not for each message passed over.
  std::vector<std::pair<WallTime, uint64_t>> List(uint64_t offset, size_t count) const;

  void Save(uint64_t page, proto::SavedDelays& saved) const;
  // Returns false if the page is malformed, or as soon as `revive` does.
  bool Restore(uint64_t page, const proto::SavedDelays& saved,
               absl::FunctionRef<bool(uint64_t id)> revive);

 private:
  // Each is a due time multiplied by kPageSize, plus the id's offset in the page. The earliest is
  // last.
  using Page = absl::InlinedVector<uint64_t, 2>;
  // A due time and an id.
  using Head = std::pair<int64_t, uint64_t>;

  static Head HeadOf(uint64_t number, const Page& page);

  QueueId queue_;
  ChangeTracker& tracker_;
  uint64_t size_ = 0;
  absl::btree_map<uint64_t, Page> pages_;
  // The earliest message of each page.
  absl::btree_set<Head> heads_;
};

// How long a message that has been given back `returns` times waits before it is ready again.
uint64_t RetryDelayMilliseconds(const proto::QueueConfig& config, bool failed, uint32_t returns);

// The messages of a queue that wait for a delayed retry.
class RetrySchedule {
 public:
  RetrySchedule(QueueId queue, ChangeTracker& tracker) : queue_(queue), tracker_(tracker) {}

  size_t size() const { return messages_.size(); }
  // kNever if it is empty.
  WallTime NextDue() const;

  void Add(const TakenMessage& message, WallTime due);
  TakenMessage TakeNext();

  void Save(uint32_t lane, uint64_t page, proto::SavedMessages& saved) const;

 private:
  friend class QueueBrowser;

  // A lane and an id.
  using Key = std::pair<uint32_t, uint64_t>;
  struct Waiting {
    TakenMessage message;
    WallTime due;
  };

  void Touch(Key key);

  QueueId queue_;
  ChangeTracker& tracker_;
  absl::btree_map<Key, Waiting> messages_;
  absl::btree_set<std::pair<WallTime, Key>> order_;
};

}  // namespace quorate::queue
