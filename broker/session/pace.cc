#include "broker/session/pace.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "broker/queue/model/shard_types.h"

namespace quorate::session {
namespace {

// A reserve is for up to this much work, which outlasts a commit several times.
constexpr Duration kWorkAhead{20};
// A client that needs fewer for that gains little.
constexpr uint64_t kSmallestReserve = 4;

}  // namespace

std::optional<uint32_t> Pace::OnSettled(Instant now, uint64_t count) {
  if (settled_ == 0) sample_began_ = now;
  // Most of these are zero by a clock of milliseconds, but their sum is right.
  busy_ += now - std::exchange(busy_since_, now);
  settled_ += static_cast<uint32_t>(std::min<uint64_t>(count, sample_size_));
  if (settled_ < sample_size_) return std::nullopt;

  // It grows step by step, since a small sample says little.
  const uint64_t reserve = std::bit_floor(std::min<uint64_t>(
      {static_cast<uint64_t>(settled_ * kWorkAhead / std::max(busy_, Duration(1))),
       uint64_t{2} * sample_size_, queue::kMostReservedMessages}));
  const bool is_quick = reserve >= kSmallestReserve && now - sample_began_ <= kLongestSample;
  Restart();
  if (!is_quick) return 0;
  sample_size_ = std::max(kSmallestSample, static_cast<uint32_t>(reserve));
  return static_cast<uint32_t>(reserve);
}

void Pace::Restart() {
  busy_ = Duration(0);
  settled_ = 0;
  sample_size_ = kSmallestSample;
}

}  // namespace quorate::session
