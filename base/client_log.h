#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/log.h"
#include "base/time.h"

// Lines that a client can cause as often as it likes. A process writes only so many, so that they
// neither fill a disk nor bury the others.

namespace quorate {

class LineAllowance {
 public:
  static constexpr int64_t kBurst = 5000;
  static constexpr Duration kPerLine{50};

  // Nothing if a line must be left out now. Otherwise how many were since the last one.
  std::optional<uint64_t> Take(Instant now) {
    const Instant spent_until = std::max(spent_until_, now) + kPerLine;
    if (spent_until > now + (kBurst * kPerLine)) {
      ++left_out_;
      return std::nullopt;
    }
    spent_until_ = spent_until;
    return std::exchange(left_out_, 0);
  }

 private:
  Instant spent_until_;
  uint64_t left_out_ = 0;
};

// Takes from the process's allowance. Thread-safe.
std::optional<uint64_t> TakeClientLine();

template <typename... Pieces>
void LogOfClient(LogLevel level, const Pieces&... pieces) {
  if (!IsLogged(level)) return;
  const std::optional<uint64_t> left_out = TakeClientLine();
  if (!left_out) return;
  Log(level, pieces...,
      *left_out == 0 ? "" : Text(" (", *left_out, " lines about clients left out)"));
}

}  // namespace quorate
