#pragma once

#include <utility>

#include "absl/functional/any_invocable.h"
#include "base/loop.h"

namespace quorate::management {

// Calls `step` until it returns false, and lets the loop's other work go first after each slice.
// Call it from that loop.
inline void RunInSlices(Loop& loop, absl::AnyInvocable<bool()> step) {
  for (const Instant end = loop.Now() + kSlice; loop.Now() < end;) {
    if (!step()) return;
  }
  loop.Post([&loop, step = std::move(step)]() mutable { RunInSlices(loop, std::move(step)); });
}

}  // namespace quorate::management
