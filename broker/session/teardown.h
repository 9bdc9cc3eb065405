#pragma once

#include <cstddef>

#include "base/fifo.h"
#include "base/lifetime.h"
#include "base/loop.h"

namespace quorate::session {

// Ends a session's consumers a few hundred at a time. Tens of thousands in one entry would hold up
// every replica of their shard.
//
// All are cancelled before any gives back its messages. Those would otherwise go to the ones that
// are next to end, and count as failed each time.
class Teardown {
 public:
  // A session with no more consumers than this needs none.
  static constexpr size_t kMostAtOnce = 512;

  explicit Teardown(Loop& loop) : send_(loop, [this] { Send(); }) {}

  bool is_under_way() const { return unanswered_ > 0 || !releases_.empty(); }

  // Each sends one command, whose reply must call OnAnswered().
  void Add(Task cancel, Task release);
  void OnAnswered();

 private:
  void Send();

  Deferred send_;
  Fifo<Task> cancels_;
  Fifo<Task> releases_;
  size_t unanswered_ = 0;
};

}  // namespace quorate::session
