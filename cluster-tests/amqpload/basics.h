#pragma once

#include <cerrno>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <ctime>
#include <limits>
#include <stdexcept>
#include <string>

namespace amqpload {

using Nanos = int64_t;
inline constexpr Nanos kSecond = 1'000'000'000;
inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

inline Nanos read_clock(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline Nanos to_nanos(double seconds) { return std::llround(seconds * kSecond); }
inline double to_seconds(Nanos nanos) { return static_cast<double>(nanos) / kSecond; }

[[noreturn]] inline void fail(const std::string& why) { throw std::runtime_error(why); }
[[noreturn]] inline void fail_errno(const std::string& what) {
  fail(what + ": " + std::strerror(errno));
}

}  // namespace amqpload
