#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "basics.h"

namespace amqpload {

class Json {
 public:
  Json& raw(std::string_view key, const std::string& value) {
    fields_ += (fields_.empty() ? "\"" : ", \"") + std::string(key) + "\": " + value;
    return *this;
  }
  template <typename Number>
  Json& add(std::string_view key, Number value) {
    return raw(key, std::to_string(value));
  }
  template <typename Number>
  Json& add(std::string_view key, std::optional<Number> value) {
    return value ? add(key, *value) : raw(key, "null");
  }
  std::string text() const { return "{" + fields_ + "}"; }

 private:
  std::string fields_;
};

// Latencies in buckets less than 1% wide.
class Histogram {
 public:
  void record(Nanos latency) {
    const auto value = static_cast<uint64_t>(std::max<Nanos>(latency, 0));
    const int shift = std::max(static_cast<int>(std::bit_width(value)), kBits) - kBits;
    ++counts_[static_cast<size_t>(shift) << kBits | value >> shift];
    ++total_;
  }

  std::string json() const {
    if (total_ == 0) return "null";
    return Json()
        .add("p50", millis(0.5))
        .add("p99", millis(0.99))
        .add("p99.9", millis(0.999))
        .text();
  }

 private:
  static constexpr int kBits = 8;

  double millis(double quantile) const {
    const auto rank = static_cast<uint64_t>(std::ceil(quantile * static_cast<double>(total_)));
    size_t bucket = 0;
    for (uint64_t seen = counts_[0]; seen < rank;) seen += counts_[++bucket];
    return std::ldexp(static_cast<double>(bucket % (1 << kBits)) + 0.5,
                      static_cast<int>(bucket >> kBits)) /
           1e6;
  }

  std::vector<uint64_t> counts_ = std::vector<uint64_t>(64 << kBits);
  uint64_t total_ = 0;
};

}  // namespace amqpload
