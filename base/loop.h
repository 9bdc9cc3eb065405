#pragma once

#include "absl/functional/any_invocable.h"
#include "base/time.h"

namespace quorate {

using Task = absl::AnyInvocable<void()>;

// Work that may take long stops after about this much, and lets the loop's other work go first.
inline constexpr Duration kSlice{5};

// One thread's queue of tasks, and the clock.
class Loop {
 public:
  virtual ~Loop() = default;

  // Runs `task` on this loop after the work that is already waiting. Tasks that one thread posts
  // run in order. Thread-safe.
  virtual void Post(Task task) = 0;

  // Runs `task` on this loop no sooner than `delay` from now. Call it from this loop.
  virtual void PostAfter(Duration delay, Task task) = 0;

  virtual Instant Now() const = 0;
  virtual WallTime WallNow() const = 0;
};

}  // namespace quorate
