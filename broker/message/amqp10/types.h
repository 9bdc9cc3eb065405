#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/coding.h"

namespace quorate::message::amqp10 {

// The first byte of each encoding of AMQP 1.0. Its upper half tells the width of what follows.
enum class Code : uint8_t {
  kDescribed = 0x00,
  kNull = 0x40,
  kTrue = 0x41,
  kFalse = 0x42,
  kUint0 = 0x43,
  kUlong0 = 0x44,
  kList0 = 0x45,
  kUbyte = 0x50,
  kByte = 0x51,
  kSmallUint = 0x52,
  kSmallUlong = 0x53,
  kSmallInt = 0x54,
  kSmallLong = 0x55,
  kBoolean = 0x56,
  kUshort = 0x60,
  kShort = 0x61,
  kUint = 0x70,
  kInt = 0x71,
  kFloat = 0x72,
  kUlong = 0x80,
  kLong = 0x81,
  kDouble = 0x82,
  kTimestamp = 0x83,
  kUuid = 0x98,
  kBinary8 = 0xa0,
  kString8 = 0xa1,
  kSymbol8 = 0xa3,
  kBinary32 = 0xb0,
  kString32 = 0xb1,
  kSymbol32 = 0xb3,
  kList8 = 0xc0,
  kMap8 = 0xc1,
  kList32 = 0xd0,
  kMap32 = 0xd1,
  kArray8 = 0xe0,
  kArray32 = 0xf0,
};

// The descriptors of a message's parts, in their order.
enum class Section : uint8_t {
  kHeader = 0x70,
  kDeliveryAnnotations = 0x71,
  kAnnotations = 0x72,
  kProperties = 0x73,
  kApplicationProperties = 0x74,
  kData = 0x75,
  kSequence = 0x76,
  kValue = 0x77,
  kFooter = 0x78,
};

inline constexpr int kDeepestNesting = 64;

// A described type goes by either.
struct Descriptor {
  uint64_t code = 0;
  std::string_view name;
};

// One value, as a view of its encoding. Reading one neither recurses nor looks inside, so it
// is safe on any bytes. Each As...() gives nothing for a value of another kind.
struct Value {
  // Takes one from `reader`, which fails if there is none. It passes over a descriptor.
  static Value Read(ByteReader& reader);
  // The same for an array's element, whose code came before.
  static Value ReadAs(Code code, ByteReader& reader);
  // The first in `encoded`, or null.
  static Value Of(std::string_view encoded);

  // Whether all within it is well formed, and nested no deeper than kDeepestNesting.
  bool IsSound() const;
  // Null if it has none.
  Value descriptor() const;
  bool Is(const Descriptor& type) const;
  bool is_null() const { return code == Code::kNull; }

  bool is_list() const {
    return code == Code::kList0 || code == Code::kList8 || code == Code::kList32;
  }
  bool is_map() const { return code == Code::kMap8 || code == Code::kMap32; }
  bool is_array() const { return code == Code::kArray8 || code == Code::kArray32; }

  std::optional<bool> AsBool() const;
  std::optional<uint64_t> AsUnsigned() const;
  std::optional<int64_t> AsSigned() const;
  // A float or a double.
  std::optional<double> AsDouble() const;
  // In milliseconds since the epoch.
  std::optional<int64_t> AsTimestamp() const;
  // A string or a symbol.
  std::optional<std::string_view> AsText() const;
  std::optional<std::string_view> AsBinary() const;

  // The first items of a list. Those that it lacks are null.
  template <size_t kCount>
  std::array<Value, kCount> Items() const {
    std::array<Value, kCount> items;
    ByteReader reader(is_list() ? payload : "");
    for (size_t i = 0; i < std::min<size_t>(kCount, count) && !reader.empty(); ++i)
      items[i] = Read(reader);
    return items;
  }
  // The items of a list or an array. Any other value but null is its own only item.
  void ForEachItem(absl::FunctionRef<void(const Value&)> visit) const;
  // Whether that text is among them.
  bool Lists(std::string_view text) const;
  void ForEachEntry(absl::FunctionRef<void(const Value& key, const Value& value)> visit) const;
  // A map's first value under that text, or null.
  Value Find(std::string_view key) const;

  Code code = Code::kNull;
  // Without its size. For a list, a map or an array, what follows the count.
  std::string_view payload;
  uint32_t count = 0;
  // All of it, with its descriptor. Empty for an element of an array.
  std::string_view encoded;
};

// Takes the descriptor of a section from `reader`, which fails if there is none.
Section ReadSection(ByteReader& reader);

// Appends values, each in a short encoding.
class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  void Begin(Section section);
  // What follows is of that described type.
  void Describe(uint8_t code);
  // Takes an encoding.
  void Raw(std::string_view encoded) { out_.append(encoded); }
  void Uint(uint32_t value);
  void Ulong(uint64_t value) { Fixed(Code::kUlong, value); }
  // An array of kString32 or kSymbol32.
  void Texts(Code code, std::span<const std::string_view> texts);
  void Null() { Put(Code::kNull); }
  void Bool(bool value) { Put(value ? Code::kTrue : Code::kFalse); }
  // Avoids a signed long, which some clients cannot read, unless nothing else holds the value.
  void Integer(int64_t value);
  void String(std::string_view text) { Sized(Code::kString8, Code::kString32, text); }
  void Symbol(std::string_view text) { Sized(Code::kSymbol8, Code::kSymbol32, text); }
  void Binary(std::string_view bytes) { Sized(Code::kBinary8, Code::kBinary32, bytes); }

  // For the codes of fixed width.
  template <std::unsigned_integral T>
  void Fixed(Code code, T bits) {
    Put(code);
    PutFixed(out_, bits);
  }

  // `write` adds the items, and returns how many. The code is kList32, kMap32 or kArray32.
  template <typename Write>
  void Compound(Code code, Write write) {
    Put(code);
    Element(write);
  }
  // The same without the code, as in an array.
  template <typename Write>
  void Element(Write write) {
    const size_t start = out_.size();
    out_.append(2 * sizeof(uint32_t), '\0');
    Close(start, write());
  }

  void Put(Code code) { out_.push_back(static_cast<char>(code)); }

 private:
  void Sized(Code small, Code large, std::string_view bytes);
  void Close(size_t start, uint32_t count);

  std::string& out_;
};

}  // namespace quorate::message::amqp10
