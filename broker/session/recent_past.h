#pragma once

#include <utility>

#include "base/time.h"

namespace quorate::session {

// Remembers what some counts were a few seconds ago, so that they can be given rates.
template <typename Counts>
class RecentPast {
 public:
  static constexpr Duration kPeriod = std::chrono::seconds(5);

  // All were zero at `start`.
  explicit RecentPast(Instant start) : older_{start}, newer_{start} {}

  // Call it often.
  void Follow(Instant now, const Counts& counts) {
    if (now - newer_.time >= kPeriod) older_ = std::exchange(newer_, {now, counts});
  }

  const Counts& counts() const { return older_.counts; }
  Duration AgeAt(Instant now) const { return now - older_.time; }

 private:
  struct Sample {
    Instant time;
    Counts counts{};
  };

  Sample older_;
  Sample newer_;
};

}  // namespace quorate::session
