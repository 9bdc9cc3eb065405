#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "../amqpload/wire.h"
#include "basics.h"

namespace streamload {

using amqpload::Buffer;
using amqpload::store_big_endian;

enum Key : uint16_t {
  kDeclarePublisher = 1,
  kPublish = 2,
  kPublishConfirm = 3,
  kPublishError = 4,
  kSubscribe = 7,
  kDeliver = 8,
  kCredit = 9,
  kCreate = 13,
  kDelete = 14,
  kMetadata = 15,
  kMetadataUpdate = 16,
  kPeerProperties = 17,
  kSaslHandshake = 18,
  kSaslAuthenticate = 19,
  kTune = 20,
  kOpen = 21,
  kClose = 22,
};
inline constexpr uint16_t kResponse = 0x8000;
inline constexpr uint16_t kOk = 1, kStreamNotAvailable = 6;
inline constexpr uint16_t kStartAtOffset = 4;
inline constexpr uint8_t kOnlyId = 0;  // of the one publisher, and of the one subscription

class Writer {
 public:
  Writer& u8(uint8_t value) { return integer(value, 1); }
  Writer& u16(uint16_t value) { return integer(value, 2); }
  Writer& u32(uint32_t value) { return integer(value, 4); }
  Writer& u64(uint64_t value) { return integer(value, 8); }
  Writer& string(std::string_view text) { return integer(text.size(), 2).raw(text); }
  Writer& sized(std::string_view text) { return integer(text.size(), 4).raw(text); }
  Writer& raw(std::string_view text) {
    bytes_ += text;
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  Writer& integer(uint64_t value, int bytes) {
    char encoded[8];
    store_big_endian(encoded, value, bytes);
    return raw({encoded, static_cast<size_t>(bytes)});
  }

  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  uint8_t u8() { return static_cast<uint8_t>(integer(1)); }
  uint16_t u16() { return static_cast<uint16_t>(integer(2)); }
  uint32_t u32() { return static_cast<uint32_t>(integer(4)); }
  uint64_t u64() { return integer(8); }
  std::string_view string() { return take(u16()); }
  std::string_view sized() { return take(u32()); }
  std::string_view take(size_t size) {
    if (rest_.size() < size) fail("truncated frame");
    const std::string_view head(rest_.data(), size);
    rest_.remove_prefix(size);
    return head;
  }

 private:
  uint64_t integer(size_t bytes) {
    uint64_t value = 0;
    for (const char byte : take(bytes)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  std::string_view rest_;
};

struct Frame {
  uint16_t key;
  Reader fields;
};

}  // namespace streamload
