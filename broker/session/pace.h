#pragma once

#include <cstdint>
#include <optional>

#include "base/time.h"

namespace quorate::session {

// Measures how quickly a client gets through its deliveries, apart from the time that it waits for
// them, and so how many are worth having at hand.
class Pace {
 public:
  // A client shows its pace over at least so many settlements, which may take this long.
  static constexpr uint32_t kSmallestSample = 16;
  static constexpr Duration kLongestSample{1000};

  // The client held nothing, and now does.
  void OnBusy(Instant now) { busy_since_ = now; }
  // At the end of a sample, returns how many messages to reserve. That is none for a slow client.
  std::optional<uint32_t> OnSettled(Instant now, uint64_t count);
  // The client must show its pace anew.
  void Restart();

 private:
  Instant busy_since_;
  Instant sample_began_;
  Duration busy_{0};
  uint32_t settled_ = 0;
  uint32_t sample_size_ = kSmallestSample;
};

}  // namespace quorate::session
