#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "basics.h"

namespace amqpload {

enum FrameType : uint8_t { kMethodFrame = 1, kHeaderFrame = 2, kBodyFrame = 3 };
inline constexpr size_t kFrameHead = 7, kFrameOverhead = 8;
inline constexpr char kFrameEnd = '\xCE';

// Class and method ids. A synchronous method's reply has the next id.
enum MethodId : uint32_t {
  kConnectionStart = 10 << 16 | 10,
  kConnectionStartOk = 10 << 16 | 11,
  kConnectionTune = 10 << 16 | 30,
  kConnectionTuneOk = 10 << 16 | 31,
  kConnectionOpen = 10 << 16 | 40,
  kConnectionClose = 10 << 16 | 50,
  kChannelOpen = 20 << 16 | 10,
  kChannelClose = 20 << 16 | 40,
  kExchangeDeclare = 40 << 16 | 10,
  kExchangeDelete = 40 << 16 | 20,
  kQueueDeclare = 50 << 16 | 10,
  kQueueBind = 50 << 16 | 20,
  kQueueDelete = 50 << 16 | 40,
  kBasicQos = 60 << 16 | 10,
  kBasicConsume = 60 << 16 | 20,
  kBasicPublish = 60 << 16 | 40,
  kBasicDeliver = 60 << 16 | 60,
  kBasicAck = 60 << 16 | 80,
  kBasicNack = 60 << 16 | 120,
  kConfirmSelect = 85 << 16 | 10,
};

inline void store_big_endian(char* out, uint64_t value, int bytes) {
  for (int i = 0; i < bytes; ++i) out[i] = static_cast<char>(value >> 8 * (bytes - 1 - i));
}

class Writer {
 public:
  Writer& u8(uint8_t value) { return integer(value, 1); }
  Writer& u16(uint16_t value) { return integer(value, 2); }
  Writer& u32(uint32_t value) { return integer(value, 4); }
  Writer& u64(uint64_t value) { return integer(value, 8); }
  Writer& short_string(std::string_view text) { return integer(text.size(), 1).raw(text); }
  Writer& long_string(std::string_view text) { return integer(text.size(), 4).raw(text); }
  Writer& empty_table() { return u32(0); }
  const std::string& bytes() const { return bytes_; }
  std::string frame(FrameType type = kMethodFrame, uint16_t channel = 1) const {
    return Writer().u8(type).u16(channel).long_string(bytes_).u8(kFrameEnd).bytes();
  }

 private:
  Writer& raw(std::string_view text) {
    bytes_ += text;
    return *this;
  }
  Writer& integer(uint64_t value, int bytes) {
    char encoded[8];
    store_big_endian(encoded, value, bytes);
    return raw({encoded, static_cast<size_t>(bytes)});
  }

  std::string bytes_;
};

inline Writer method(MethodId id) { return Writer().u32(id); }

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  uint8_t u8() { return static_cast<uint8_t>(integer(1)); }
  uint16_t u16() { return static_cast<uint16_t>(integer(2)); }
  uint32_t u32() { return static_cast<uint32_t>(integer(4)); }
  uint64_t u64() { return integer(8); }
  std::string_view short_string() { return take(u8()); }

 private:
  std::string_view take(size_t size) {
    if (rest_.size() < size) fail("truncated frame");
    const std::string_view head(rest_.data(), size);
    rest_.remove_prefix(size);
    return head;
  }
  uint64_t integer(size_t bytes) {
    uint64_t value = 0;
    for (const char byte : take(bytes)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  std::string_view rest_;
};

struct Frame {
  uint8_t type;
  std::string_view payload;
};

[[noreturn]] inline void fail_on_method(uint32_t id, Reader arguments) {
  if (id != kConnectionClose && id != kChannelClose) {
    fail("unexpected method " + std::to_string(id >> 16) + "." + std::to_string(id & 0xFFFF));
  }
  const std::string code = std::to_string(arguments.u16());
  fail("closed by the broker: " + code + " " + std::string(arguments.short_string()));
}

class Buffer {
 public:
  std::string_view view() const { return {bytes_.data() + begin_, size()}; }
  size_t size() const { return end_ - begin_; }
  void commit(size_t size) { end_ += size; }
  void consume(size_t size) { begin_ += size; }
  void append(std::string_view text) {
    std::memcpy(reserve(text.size()), text.data(), text.size());
    commit(text.size());
  }
  char* reserve(size_t room) {
    if (begin_ == end_) begin_ = end_ = 0;
    if (bytes_.size() - end_ < room) {
      bytes_.resize(std::max(bytes_.size(), 2 * (size() + room)));
      std::memmove(bytes_.data(), bytes_.data() + begin_, size());
      end_ = size();
      begin_ = 0;
    }
    return bytes_.data() + end_;
  }

 private:
  std::vector<char> bytes_;
  size_t begin_ = 0, end_ = 0;
};

}  // namespace amqpload
