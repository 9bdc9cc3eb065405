#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/segment.h"
#include "broker/cluster/context.h"

namespace quorate::cluster {

// The messages that one shard has lately read back from its segments.
class BodyCache {
 public:
  BodyCache(Context& context, GroupId shard) : context_(context), shard_(shard) {}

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
  };

  void Insert(LaneId lane, std::vector<StoredMessage> messages);

  Context& context_;
  const GroupId shard_;
  // The one used last is at the back.
  std::vector<Chunk> chunks_;
  Instant last_load_;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
