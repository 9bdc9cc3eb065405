#pragma once

#include <atomic>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace quorate::storage {

// Waits out a full disk: one that has no blocks or inodes left, or is over its quota. Thread-safe.
class Room {
 public:
  // Repeats `attempt` for as long as it returns ResourceExhausted.
  absl::Status Await(absl::FunctionRef<absl::Status()> attempt);

  // A sync that fails may drop what it could not store, and the next would then succeed with
  // nothing to do. So before each further `sync`, `rewrite` must write all since the last good one.
  absl::Status AwaitSync(absl::FunctionRef<absl::Status()> sync,
                         absl::FunctionRef<absl::Status()> rewrite);

  bool is_awaited() const { return waiting_ > 0; }

 private:
  std::atomic<int> waiting_ = 0;
};

}  // namespace quorate::storage
