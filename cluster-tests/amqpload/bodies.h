#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

namespace amqpload {

struct MessageId {
  uint32_t publisher;
  uint64_t sequence;
};

// A body is a fixed block of noise XORed, word by word, with a scrambled message id. That makes it
// incompressible and unlike any other, and lets any process check every byte at memory speed.
class Bodies {
 public:
  explicit Bodies(size_t size) : size_(size), noise_(size / 8 + 1) {
    for (size_t i = 1; i < noise_.size(); ++i) noise_[i] = scramble(~i);
  }

  // Writes bytes [offset, offset + size) of the body; offset is a multiple of 8.
  void fill(MessageId id, size_t offset, size_t size, char* __restrict out) const {
    const uint64_t key = scramble(uint64_t{id.publisher} << kSequenceBits | id.sequence);
    const uint64_t* noise = noise_.data() + offset / 8;
    for (size_t i = 0; i < size / 8; ++i) {
      const uint64_t word = noise[i] ^ key;
      std::memcpy(out + 8 * i, &word, 8);
    }
    const uint64_t tail = noise[size / 8] ^ key;
    if (size % 8) std::memcpy(out + size / 8 * 8, &tail, size % 8);
  }

  std::optional<MessageId> check(std::string_view body) const {
    if (body.size() != size_) return std::nullopt;
    uint64_t key = 0, difference = 0;
    std::memcpy(&key, body.data(), 8);
    for (size_t i = 0; i < size_ / 8; ++i) {
      uint64_t word = 0;
      std::memcpy(&word, body.data() + 8 * i, 8);
      difference |= word ^ noise_[i] ^ key;
    }
    const uint64_t tail = noise_.back() ^ key;
    if (difference ||
        (size_ % 8 && std::memcmp(body.data() + size_ / 8 * 8, &tail, size_ % 8) != 0))
      return std::nullopt;
    const uint64_t id = unscramble(key);
    return MessageId{static_cast<uint32_t>(id >> kSequenceBits),
                     id & ((uint64_t{1} << kSequenceBits) - 1)};
  }

 private:
  static constexpr int kSequenceBits = 36;
  static constexpr uint64_t kFactor = 0x9E3779B97F4A7C15, kInverse = 0xF1DE83E19937733D;
  static_assert(kFactor * kInverse == 1);

  static uint64_t fold(uint64_t x) { return x ^ x >> 32; }  // Its own inverse.
  static uint64_t scramble(uint64_t x) { return fold(fold(x * kFactor) * kFactor); }
  static uint64_t unscramble(uint64_t x) { return fold(fold(x) * kInverse) * kInverse; }

  size_t size_;
  std::vector<uint64_t> noise_;
};

}  // namespace amqpload
