#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "storage/disk.h"

namespace quorate::storage {

// Chooses when to flush the memtables. A flush drops the log entries that have been deleted and
// writes the others a second time, so the best moment is just after a checkpoint.
class FlushPacer {
 public:
  explicit FlushPacer(uint64_t most_bytes) : most_bytes_(most_bytes) {}

  void OnChange(Space space, std::string_view key, size_t value_size);
  bool IsDue() const;
  void OnFlushed() { *this = FlushPacer(most_bytes_); }

 private:
  uint64_t most_bytes_;
  // All of these count only since the last flush.
  uint64_t held_bytes_ = 0;
  uint64_t state_bytes_ = 0;
  uint64_t live_log_bytes_ = 0;
  absl::flat_hash_map<std::string, uint64_t> live_entries_;
};

}  // namespace quorate::storage
