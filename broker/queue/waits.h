#pragma once

#include <algorithm>
#include <cstdint>

#include "base/time.h"

namespace quorate::queue {

inline constexpr WallTime kNever = WallTime::max();

// About half a million years. Longer waits are cut to it, so that no sum of times overflows.
inline constexpr uint64_t kLongestMilliseconds = uint64_t{1} << 54;

constexpr WallTime After(WallTime start, uint64_t milliseconds) {
  return start + Duration(static_cast<int64_t>(std::min(milliseconds, kLongestMilliseconds)));
}

constexpr int64_t ToMilliseconds(WallTime time) { return time.time_since_epoch().count(); }
constexpr WallTime FromMilliseconds(int64_t count) { return WallTime(Duration(count)); }

}  // namespace quorate::queue
