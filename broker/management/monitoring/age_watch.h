#pragma once

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "base/time.h"
#include "broker/queue/shard/shard.h"

namespace quorate::management {

// Tells for how long the oldest ready message has been in each queue of one replica. A message does
// not carry its time of arrival, so this notes how far the ids had got at each sample. An age is
// thus a lower bound, and begins again when every replica has restarted.
class AgeWatch {
 public:
  // Call it, and then Record() for each queue.
  void BeginSample(Instant now);
  void Record(const queue::Shard& shard, const queue::QueueStats& stats);
  void EndSample() { earlier_ = {}; }

  Duration OldestIn(const queue::Shard& shard, QueueId queue, Instant now) const;

 private:
  // The ids below `end` had arrived by then.
  struct Mark {
    uint64_t end = 0;
    Instant time;
  };
  using Marks = absl::InlinedVector<Mark, 1>;
  using ByLane = absl::flat_hash_map<std::pair<QueueId, uint32_t>, Marks>;

  void Thin(Marks& marks) const;

  Instant now_;
  ByLane earlier_;
  ByLane latest_;
};

}  // namespace quorate::management
