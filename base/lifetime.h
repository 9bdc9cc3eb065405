#pragma once

#include <memory>
#include <utility>

#include "base/loop.h"

namespace quorate {

// A member that keeps callbacks from running once their object is gone. The callbacks must run on
// the object's own loop.
class Lifetime {
 public:
  Lifetime() = default;
  Lifetime(const Lifetime&) = delete;
  Lifetime& operator=(const Lifetime&) = delete;

  template <typename Callback>
  auto Guard(Callback callback) const {
    return [alive = std::weak_ptr(token_), callback = std::move(callback)](auto&&... args) mutable {
      if (!alive.expired()) callback(std::forward<decltype(args)>(args)...);
    };
  }

  // Cancels the callbacks guarded so far.
  void Reset() { token_ = std::make_shared<char>(); }

 private:
  std::shared_ptr<char> token_ = std::make_shared<char>();
};

// Runs a task once after the loop's current work, however often it is scheduled meanwhile. This is
// how batches form without a timer.
class Deferred {
 public:
  Deferred(Loop& loop, Task task) : loop_(loop), task_(std::move(task)) {}

  void Schedule() {
    if (std::exchange(scheduled_, true)) return;
    loop_.Post(lifetime_.Guard([this] {
      scheduled_ = false;
      task_();
    }));
  }

 private:
  Loop& loop_;
  Task task_;
  bool scheduled_ = false;
  Lifetime lifetime_;
};

}  // namespace quorate
