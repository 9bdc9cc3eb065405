#pragma once

#include <string>
#include <vector>

#include "broker/cli/commands/answers.h"

namespace quorate::cli {

// Divides a stream's stored offsets and sequences among the bodies of requests that set them.
class TrackingBodies {
 public:
  // `member` is "offsets" or "writers".
  void Add(const char* member, const std::string& name, uint64_t value) {
    constexpr size_t kMostAtOnce = 500;
    if (count_++ % kMostAtOnce == 0) bodies_.emplace_back();
    bodies_.back()[member][name] = static_cast<int64_t>(value);
  }

  const std::vector<Json>& all() const { return bodies_; }

 private:
  std::vector<Json> bodies_;
  size_t count_ = 0;
};

}  // namespace quorate::cli
