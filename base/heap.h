#pragma once

#include <cstdint>

// The allocator keeps freed blocks for reuse. That is fast, but after a burst or large messages
// comes to tens of mebibytes for each thread. All of these are thread-safe.

namespace quorate {

// With a small limit it keeps less.
void FitHeapTo(uint64_t memory_limit);

// Gives back all that is free but the end of each thread's part of the heap.
void TrimHeap();

// While one of these lives, a thread gives that back too when it next frees something. That slows
// a busy thread.
class ThriftyHeap {
 public:
  ThriftyHeap();
  ThriftyHeap(const ThriftyHeap&) = delete;
  ThriftyHeap& operator=(const ThriftyHeap&) = delete;
  ~ThriftyHeap();
};

// Has this thread do so now, since it may free nothing for long.
void TrimOwnHeap();

}  // namespace quorate
