#pragma once

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <string_view>

#include "broker/cli/settings/values.h"

namespace quorate::cli {

// Tells standard error how far a long job has come, in lines that suit a log as well as a terminal.
class Progress {
 public:
  // `expected_bytes` is an estimate, or zero.
  explicit Progress(std::string_view verb, uint64_t expected_bytes = 0)
      : verb_(verb), expected_bytes_(expected_bytes) {}

  void Show(uint64_t bytes) {
    if (bytes < shown_ + std::max({kLeastStep, expected_bytes_ / 50, shown_ / 20})) return;
    shown_ = bytes;
    std::cerr << "quorate: " << verb_ << " " << FormatSize(bytes);
    if (bytes < expected_bytes_) std::cerr << " of about " << FormatSize(expected_bytes_);
    std::cerr << "\n";
  }

 private:
  static constexpr uint64_t kLeastStep = 64 << 20;

  std::string_view verb_;
  uint64_t expected_bytes_;
  uint64_t shown_ = 0;
};

}  // namespace quorate::cli
