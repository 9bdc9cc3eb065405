#pragma once

#include <cstdint>

#include "base/loop.h"

namespace quorate::server {

// How long a connection may handle frames before the rest of its loop gets a turn. One read can
// hold thousands of publishes, and each may go to thousands of queues.
class TimeSlice {
 public:
  static constexpr Duration kLength{5};
  // Reading the clock costs a noticeable part of what a small frame does.
  static constexpr uint32_t kFramesPerCheck = 24;

  explicit TimeSlice(const Loop& loop) : loop_(loop) {}

  void Begin() {
    frames_ = 0;
    over_ = false;
  }

  // The time counts from the first check, so that a short turn reads no clock.
  void CountFrame() {
    if (++frames_ % kFramesPerCheck != 0) return;
    const Instant now = loop_.Now();
    if (frames_ == kFramesPerCheck) end_ = now + kLength;
    over_ = now >= end_;
  }

  bool over() const { return over_; }

 private:
  const Loop& loop_;
  uint32_t frames_ = 0;
  Instant end_;
  bool over_ = false;
};

}  // namespace quorate::server
