#pragma once

#include <cstdint>

namespace quorate::queue {

// The bytes of some messages whose sizes are on disk when they leave. Each is added exactly, and
// takes an average share with it. So the sum is right while their sizes are alike, and when there
// are none.
class ByteEstimate {
 public:
  explicit ByteEstimate(uint64_t bytes = 0) : bytes_(bytes) {}

  uint64_t bytes() const { return bytes_; }

  void Add(uint64_t bytes, uint64_t messages = 1) {
    bytes_ += bytes;
    messages_ += messages;
  }

  // This many are left.
  void Settle(uint64_t messages) {
    if (messages < messages_) bytes_ -= bytes_ / messages_ * (messages_ - messages);
    if (messages == 0) bytes_ = 0;
    messages_ = messages;
  }

 private:
  uint64_t bytes_;
  uint64_t messages_ = 0;
};

}  // namespace quorate::queue
