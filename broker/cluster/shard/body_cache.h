#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/segment.h"
#include "broker/cluster/context/loop_context.h"

namespace quorate::cluster {

// The messages that one shard has lately read back from its segments. While a lane is read in
// order, it reads the next ones ahead.
class BodyCache {
 public:
  static constexpr size_t kLargestLoad = size_t{4} << 20;

  BodyCache(LoopContext& context, GroupId shard) : context_(context), shard_(shard) {}

  // Empty if the message is not cached.
  SharedBytes Find(LaneId lane, uint64_t id);

  // Reads that message, and those that follow it up to about `bytes`. While `done` runs, Find() has
  // it unless it was no longer on disk.
  void Load(LaneId lane, uint64_t id, size_t bytes, Task done);

  // Lets go of what has not been used lately.
  void Tick();
  // Also cancels the loads under way.
  void Clear();

 private:
  struct Chunk {
    LaneId lane;
    // By rising id, and not empty.
    std::vector<StoredMessage> messages;
    size_t bytes = 0;
    // It follows another, and its own successor has not been asked for.
    bool leads_on = false;
    // Its last message has been used.
    bool is_spent = false;
  };
  struct ReadAhead {
    LaneId lane;
    uint64_t id = 0;
    std::vector<Task> waiters;
  };

  bool Has(LaneId lane, uint64_t id) const;
  void Read(LaneId lane, uint64_t id, size_t bytes, Task done);
  void ReadSuccessor(Chunk& chunk);
  void Insert(LaneId lane, std::vector<StoredMessage> messages);

  LoopContext& context_;
  const GroupId shard_;
  // The one used last is at the back.
  std::vector<Chunk> chunks_;
  std::optional<ReadAhead> ahead_;
  Instant last_load_;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
