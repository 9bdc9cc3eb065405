#include "base/heap.h"

#include <malloc.h>

#include <cstdlib>
#include <mutex>

namespace quorate {
namespace {

struct HeapSettings {
  // Needs the mutex. Setting either stops the allocator from adapting the other.
  void Apply() const {
    mallopt(M_MMAP_THRESHOLD, largest_block);
    mallopt(M_TRIM_THRESHOLD, thrifty_users > 0 ? 256 << 10 : spare_bytes);
  }

  std::mutex mutex;
  // At first, the most that the allocator would come to by itself.
  int largest_block = 32 << 20;
  int spare_bytes = 64 << 20;
  int thrifty_users = 0;
};

HeapSettings heap_settings;

void CountThriftyUsers(int change) {
  const std::scoped_lock lock(heap_settings.mutex);
  heap_settings.thrifty_users += change;
  heap_settings.Apply();
}

}  // namespace

void FitHeapTo(uint64_t memory_limit) {
  constexpr uint64_t kRoomForFreedBlocks = uint64_t{2} << 30;
  if (memory_limit >= kRoomForFreedBlocks) return;
  const std::scoped_lock lock(heap_settings.mutex);
  heap_settings.largest_block = 4 << 20;
  heap_settings.spare_bytes = 16 << 20;
  heap_settings.Apply();
}

void TrimHeap() { malloc_trim(0); }

ThriftyHeap::ThriftyHeap() { CountThriftyUsers(1); }

ThriftyHeap::~ThriftyHeap() { CountThriftyUsers(-1); }

void TrimOwnHeap() {
  const ThriftyHeap thrifty;
  // The allocator looks at its end only when it gets back a block of this size.
  void* const volatile block = std::malloc(64 << 10);
  std::free(block);
}

}  // namespace quorate
