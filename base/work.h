#pragma once

#include <chrono>

namespace quorate {

// About how long this thread's work has taken, by the estimates of the code that did it. The
// simulator has no real time, and passes this much for each task. Only work that can be repeated
// many times in one task needs to be charged.
inline thread_local std::chrono::nanoseconds charged_work{};

inline void ChargeWork(std::chrono::nanoseconds time) { charged_work += time; }

}  // namespace quorate
