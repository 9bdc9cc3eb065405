#pragma once

#include <cstddef>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "base/ids.h"
#include "base/lifetime.h"
#include "base/loop.h"

namespace quorate::session {

// Ends a session's consumers a few hundred at a time in each shard. Tens of thousands in one entry
// would hold up every replica.
class Teardown {
 public:
  // A session with no more consumers than this needs none.
  static constexpr size_t kMostAtOnce = 512;

  explicit Teardown(Loop& loop) : send_(loop, [this] { Send(); }) {}

  // `step` ends one consumer, and the shard's answer must lead to OnAnswered().
  void Add(GroupId shard, Task step);
  void OnAnswered(GroupId shard);

 private:
  struct Line {
    Fifo<Task> steps;
    size_t unanswered = 0;
  };

  void Send();

  Deferred send_;
  absl::btree_map<GroupId, Line> lines_;
};

}  // namespace quorate::session
