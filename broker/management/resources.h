#pragma once

#include <cstdint>
#include <functional>

namespace quorate::management {

// What this process uses, and what it may use. Sizes are in bytes.
struct Resources {
  uint64_t memory_used = 0;
  uint64_t memory_limit = 0;
  uint64_t disk_free = 0;
  uint64_t disk_free_limit = 0;
  bool memory_alarm = false;
  bool disk_alarm = false;
  uint64_t open_files = 0;
  uint64_t max_files = 0;
};

// Thread-safe, and does not block. Its figures may be a second old.
using ResourceSource = std::function<Resources()>;

}  // namespace quorate::management
