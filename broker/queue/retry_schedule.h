#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "broker/queue/ledger.h"
#include "broker/queue/taken_message.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// How long a message that has been given back `returns` times waits before it is ready again.
uint64_t RetryDelayMilliseconds(const proto::QueueConfig& config, bool failed, uint32_t returns);

// The messages of a queue that wait for a delayed retry.
class RetrySchedule {
 public:
  RetrySchedule(QueueId queue, Ledger& ledger) : queue_(queue), ledger_(ledger) {}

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
  Ledger& ledger_;
  absl::btree_map<Key, Waiting> messages_;
  absl::btree_set<std::pair<WallTime, Key>> order_;
};

}  // namespace quorate::queue
