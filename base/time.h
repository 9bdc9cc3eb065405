#pragma once

#include <chrono>

namespace quorate {

using Duration = std::chrono::milliseconds;

// For timeouts within one process. It never goes back.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

// For what is stored or shown: stamps on entries, and when messages expire.
using WallTime = std::chrono::sys_time<Duration>;

}  // namespace quorate
