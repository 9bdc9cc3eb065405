#include "storage/rocks/flush_pacer.h"

#include "base/log.h"

namespace quorate::storage {
namespace {

// What a memtable spends on a change, beside its key and value.
constexpr uint64_t kChangeOverhead = 32;
// A smaller entry costs more to track than to write again.
constexpr uint64_t kSmallestTracked = 4096;

}  // namespace

void FlushPacer::OnChange(Space space, std::string_view key, size_t value_size) {
  const uint64_t size = key.size() + value_size + kChangeOverhead;
  held_bytes_ += size;
  if (space != Space::kLog) {
    state_bytes_ += size;
    return;
  }
  if (const auto replaced = live_entries_.extract(ToAbsl(key)))
    live_log_bytes_ -= replaced.mapped();
  if (size < kSmallestTracked) return;
  live_entries_[ToAbsl(key)] = size;
  live_log_bytes_ += size;
}

bool FlushPacer::IsDue() const {
  CHECK(live_log_bytes_ <= held_bytes_);
  CHECK(live_entries_.empty() == (live_log_bytes_ == 0));
  // Holding a backlog's indexes gains nothing, since they are not deleted soon.
  const bool has_enough = held_bytes_ >= most_bytes_ / 5 || state_bytes_ >= most_bytes_ / 40;
  return held_bytes_ >= most_bytes_ || (has_enough && 4 * live_log_bytes_ <= held_bytes_);
}

}  // namespace quorate::storage
