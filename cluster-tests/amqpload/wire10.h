#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "basics.h"
#include "wire.h"

// As much of AMQP 1.0's encoding as the load needs. It shares nothing with the broker's, so that
// a mistake there cannot cancel out.
namespace amqpload::v1 {

enum Descriptor : uint8_t {
  kOpen = 0x10,
  kBegin = 0x11,
  kAttach = 0x12,
  kFlow = 0x13,
  kTransfer = 0x14,
  kDisposition = 0x15,
  kDetach = 0x16,
  kEnd = 0x17,
  kClose = 0x18,
  kAccepted = 0x24,
  kSource = 0x28,
  kTarget = 0x29,
  kSaslMechanisms = 0x40,
  kSaslInit = 0x41,
  kSaslOutcome = 0x44,
  kHeader = 0x70,
  kProperties = 0x73,
  kData = 0x75,
};

enum Format : uint8_t {
  kDescribed = 0x00,
  kNull = 0x40,
  kTrue = 0x41,
  kFalse = 0x42,
  kUint0 = 0x43,
  kUlong0 = 0x44,
  kList0 = 0x45,
  kUbyte = 0x50,
  kSmallUint = 0x52,
  kSmallUlong = 0x53,
  kBoolean = 0x56,
  kUshort = 0x60,
  kUint = 0x70,
  kUlong = 0x80,
  kBinary8 = 0xA0,
  kString8 = 0xA1,
  kSymbol8 = 0xA3,
  kBinary32 = 0xB0,
  kList8 = 0xC0,
  kList32 = 0xD0,
};
inline constexpr uint8_t kWide = 0x10;  // Makes a format's size four bytes rather than one.
inline constexpr size_t kFrameHead = 8;

// Writes a described list, field by field.
class Composite {
 public:
  explicit Composite(Descriptor descriptor) : descriptor_(descriptor) {}

  Composite& null(int fields = 1) {
    while (fields-- > 0) field(kNull);
    return *this;
  }
  Composite& boolean(bool value) { return field(value ? kTrue : kFalse); }
  Composite& u8(uint8_t value) { return field(kUbyte, Writer().u8(value).bytes()); }
  Composite& u32(uint32_t value) { return field(kUint, Writer().u32(value).bytes()); }
  Composite& binary(std::string_view bytes) { return sized(kBinary8, bytes); }
  Composite& string(std::string_view text) { return sized(kString8, text); }
  Composite& symbol(std::string_view text) { return sized(kSymbol8, text); }
  Composite& nested(const Composite& value) { return field(kDescribed, value.bytes().substr(1)); }

  std::string bytes() const {
    Writer head = Writer().u8(kDescribed).u8(kSmallUlong).u8(descriptor_);
    if (fields_.size() < 255)
      head.u8(kList8).u8(fields_.size() + 1).u8(count_);
    else
      head.u8(kList32).u32(fields_.size() + 4).u32(count_);
    return head.bytes() + fields_;
  }

  // On channel 0.
  std::string frame() const {
    const std::string body = bytes();
    const bool sasl = descriptor_ >= kSaslMechanisms;
    return Writer().u32(kFrameHead + body.size()).u8(kFrameHead / 4).u8(sasl).u16(0).bytes() + body;
  }

 private:
  Composite& field(uint8_t format, std::string_view encoded = {}) {
    fields_ += static_cast<char>(format);
    fields_ += encoded;
    ++count_;
    return *this;
  }
  Composite& sized(Format narrow, std::string_view bytes) {
    if (bytes.size() < 256) return field(narrow, Writer().short_string(bytes).bytes());
    return field(narrow | kWide, Writer().long_string(bytes).bytes());
  }

  Descriptor descriptor_;
  uint8_t count_ = 0;
  std::string fields_;
};

struct Value {
  uint64_t descriptor = 0;  // if it is described
  uint8_t format = kNull;
  std::string_view bytes;  // what follows the format and the size

  bool is_null() const { return format == kNull; }
  bool is_binary() const { return format == kBinary8 || format == kBinary32; }

  bool flag() const {
    if (format == kBoolean) return bytes[0] != 0;
    if (format != kTrue && format != kFalse && !is_null()) fail("a field is not a boolean");
    return format == kTrue;
  }

  uint64_t number() const {
    switch (format) {
      case kUint0:
      case kUlong0:
        return 0;
      case kUbyte:
      case kSmallUint:
      case kSmallUlong:
        return Reader(bytes).u8();
      case kUshort:
        return Reader(bytes).u16();
      case kUint:
        return Reader(bytes).u32();
      case kUlong:
        return Reader(bytes).u64();
      default:
        fail(is_null() ? "a mandatory field is missing" : "a field is not an unsigned number");
    }
  }
  uint32_t u32() const { return static_cast<uint32_t>(number()); }
  uint32_t u32_or(uint32_t absent) const { return is_null() ? absent : u32(); }
};

// Reads values that follow one another. Past the last they are null, as omitted fields are.
class Values {
 public:
  explicit Values(std::string_view bytes) : rest_(bytes) {}

  static Values of_list(const Value& list) {
    if (list.format != kList0 && list.format != kList8 && list.format != kList32)
      fail("a value is not a list");
    Values fields(list.bytes);
    if (list.format != kList0) fields.take(list.format == kList8 ? 1 : 4);  // The count.
    return fields;
  }

  std::string_view rest() const { return rest_; }

  Value next() {
    if (rest_.empty()) return {};
    const uint8_t format = byte();
    if (format != kDescribed) return plain(format);
    const uint64_t descriptor = plain(byte()).number();
    Value value = plain(byte());
    value.descriptor = descriptor;
    return value;
  }

  Values& skip(int count) {
    while (count-- > 0) next();
    return *this;
  }

 private:
  // A format's upper four bits tell its width, so a value of any type can be stepped over.
  Value plain(uint8_t format) {
    const int category = format >> 4;
    if (category < 4) fail("bad format code");
    if (category < 10) return {0, format, take(category == 4 ? 0 : size_t{1} << (category - 5))};
    return {0, format, take(format & kWide ? Reader(take(4)).u32() : byte())};
  }

  uint8_t byte() { return static_cast<uint8_t>(take(1)[0]); }

  std::string_view take(size_t size) {
    if (rest_.size() < size) fail("truncated value");
    const std::string_view head(rest_.data(), size);
    rest_.remove_prefix(size);
    return head;
  }

  std::string_view rest_;
};

// The one data section of a message. A message of any other shape is not what was sent.
inline std::optional<std::string_view> body_of(std::string_view message) try {
  std::optional<std::string_view> body;
  for (Values sections(message); !sections.rest().empty();) {
    const Value section = sections.next();
    if (section.descriptor != kData) continue;
    if (body || !section.is_binary()) return std::nullopt;
    body = section.bytes;
  }
  return body;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

}  // namespace amqpload::v1
