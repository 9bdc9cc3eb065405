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
#include "broker/queue/ledger.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// When each message of a delayed exchange is due. The messages lie in one lane in the order of
// their arrival, and this costs about ten bytes for each, whatever the order of their times.
class DelaySchedule {
 public:
  DelaySchedule(QueueId queue, Ledger& ledger) : queue_(queue), ledger_(ledger) {}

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
  Ledger& ledger_;
  uint64_t size_ = 0;
  absl::btree_map<uint64_t, Page> pages_;
  // The earliest message of each page.
  absl::btree_set<Head> heads_;
};

}  // namespace quorate::queue
