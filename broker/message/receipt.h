#pragma once

#include <cstdint>

namespace quorate::message {

// Names a message that a link carries, the same however often it is delivered. A queue takes each
// receipt once, so a link that starts again doubles nothing.
struct Receipt {
  // Zero if the message has no receipt.
  uint64_t series = 0;
  uint64_t number = 0;
  // The source is done with all lower numbers of the series.
  uint64_t floor = 0;

  explicit operator bool() const { return series != 0; }
  bool operator==(const Receipt&) const = default;
};

}  // namespace quorate::message
