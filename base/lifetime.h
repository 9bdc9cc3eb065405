#pragma once

#include <memory>
#include <utility>

#include "base/loop.h"

namespace quorate {

class Lifetime;

// A pointer that becomes null when its target's Lifetime ends or is reset.
template <typename T>
class WeakRef {
 public:
  WeakRef() = default;

  T* get() const { return alive_.expired() ? nullptr : target_; }

  // A target that takes the address of one that has gone is another.
  bool operator==(const WeakRef& other) const {
    return target_ == other.target_ && !alive_.owner_before(other.alive_) &&
           !other.alive_.owner_before(alive_);
  }

 private:
  friend class Lifetime;

  WeakRef(T& target, std::weak_ptr<char> alive) : target_(&target), alive_(std::move(alive)) {}

  T* target_ = nullptr;
  std::weak_ptr<char> alive_;
};

// A member that keeps callbacks from running once their object is gone. It is the one way to
// outlive an object safely. The callbacks must run on the object's own loop.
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

  // The same for an object that is called through an interface.
  template <typename T>
  WeakRef<T> Refer(T& target) const {
    return {target, token_};
  }

  // Cancels the callbacks and references given so far.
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
