#include "broker/message/amqp10/types.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <utility>

namespace quorate::message::amqp10 {

namespace {

constexpr auto kSectionNames = std::to_array<std::string_view>(
    {"amqp:header:list", "amqp:delivery-annotations:map", "amqp:message-annotations:map",
     "amqp:properties:list", "amqp:application-properties:map", "amqp:data:binary",
     "amqp:amqp-sequence:list", "amqp:amqp-value:*", "amqp:footer:map"});

Code ReadCode(ByteReader& reader) { return static_cast<Code>(reader.Fixed<uint8_t>()); }

// The code, after any descriptors.
Code ReadConstructor(ByteReader& reader) {
  Code code = ReadCode(reader);
  for (; code == Code::kDescribed && reader.ok(); code = ReadCode(reader))
    Value::ReadAs(ReadCode(reader), reader);
  return code;
}

bool IsKnown(Code code) {
  // By the upper half of a code, the lower halves that the specification has given out.
  constexpr std::array<uint16_t, 16> kGiven{0,    0,     0,    0,    0x3f, 0x7f, 0x03, 0x1f,
                                            0x1f, 0x110, 0x0b, 0x0b, 0x03, 0x03, 0x01, 0x01};
  const auto byte = static_cast<unsigned>(code);
  return ((kGiven[byte >> 4] >> (byte & 0xf)) & 1) != 0;
}

bool IsSoundWithin(const Value& value, int depth) {  // NOLINT(misc-no-recursion)
  // Whoever decodes an array makes room for each element, even for those that take no bytes.
  constexpr uint32_t kMostEmptyElements = 255;
  if (!value.is_list() && !value.is_map() && !value.is_array()) return IsKnown(value.code);
  if (depth == 0 || (value.is_map() && value.count % 2 != 0)) return false;
  ByteReader reader(value.payload);
  // Some clients give an empty array no type.
  const Code element = value.is_array() && !reader.empty() ? ReadConstructor(reader) : Code::kNull;
  if (value.is_array() && element < Code::kUbyte) {
    return reader.ok() && reader.empty() && IsKnown(element) && value.count <= kMostEmptyElements;
  }
  for (uint32_t left = value.count; left > 0; --left) {
    const Value item = value.is_array() ? Value::ReadAs(element, reader) : Value::Read(reader);
    if (!reader.ok() || !IsSoundWithin(item, depth - 1)) return false;
  }
  return reader.ok() && reader.empty();
}

uint64_t BitsOf(std::string_view payload) {
  uint64_t bits = 0;
  for (const char byte : payload) bits = (bits << 8) | static_cast<uint8_t>(byte);
  return bits;
}

}  // namespace

Value Value::Read(ByteReader& reader) {
  const std::string_view start = reader.rest();
  Value value = ReadAs(ReadConstructor(reader), reader);
  if (!reader.ok()) return {};
  value.encoded = start.substr(0, start.size() - reader.rest().size());
  return value;
}

Value Value::Of(std::string_view encoded) {
  ByteReader reader(encoded);
  return Read(reader);
}

bool Value::IsSound() const { return IsSoundWithin(*this, kDeepestNesting); }

Value Value::descriptor() const {
  ByteReader reader(encoded);
  if (reader.empty() || ReadCode(reader) != Code::kDescribed) return {};
  return ReadAs(ReadCode(reader), reader);
}

bool Value::Is(const Descriptor& type) const {
  const Value given = descriptor();
  const std::optional<uint64_t> number = given.AsUnsigned();
  return number ? *number == type.code && type.code != 0 : given.AsText() == type.name;
}

void Value::ForEachItem(absl::FunctionRef<void(const Value&)> visit) const {
  if (!is_list() && !is_array()) {
    if (!is_null()) visit(*this);
    return;
  }
  ByteReader reader(payload);
  const Code element = is_array() ? ReadConstructor(reader) : Code::kNull;
  // An array can claim billions of elements that take no bytes.
  for (size_t left = std::min<size_t>(count, payload.size()); left > 0; --left) {
    const Value item = is_array() ? ReadAs(element, reader) : Read(reader);
    if (!reader.ok()) return;
    visit(item);
  }
}

bool Value::Lists(std::string_view text) const {
  bool is_listed = false;
  ForEachItem([&](const Value& item) { is_listed = is_listed || item.AsText() == text; });
  return is_listed;
}

void Value::ForEachEntry(absl::FunctionRef<void(const Value&, const Value&)> visit) const {
  for (ByteReader reader(is_map() ? payload : ""); !reader.empty();) {
    const Value key = Read(reader);
    const Value value = Read(reader);
    if (reader.ok()) visit(key, value);
  }
}

Value Value::Find(std::string_view key) const {
  for (ByteReader reader(is_map() ? payload : ""); !reader.empty();) {
    const bool is_wanted = Read(reader).AsText() == key;
    const Value value = Read(reader);
    if (is_wanted) return value;
  }
  return {};
}

std::optional<double> Value::AsDouble() const {
  if (code == Code::kFloat) return std::bit_cast<float>(static_cast<uint32_t>(BitsOf(payload)));
  if (code == Code::kDouble) return std::bit_cast<double>(BitsOf(payload));
  return std::nullopt;
}

Value Value::ReadAs(Code code, ByteReader& reader) {
  constexpr int kEmpty = 0x4;
  constexpr int kVariable = 0xa;
  constexpr int kCompound = 0xc;
  const int width = static_cast<int>(code) >> 4;
  if (width < kEmpty) reader.Fail();
  if (width <= kEmpty) return {code};
  if (width < kVariable) return {code, reader.Bytes(1U << (width - kEmpty - 1))};

  const auto read_number = [is_wide = width % 2 == 1](ByteReader& from) -> uint32_t {
    return is_wide ? from.Fixed<uint32_t>() : from.Fixed<uint8_t>();
  };
  ByteReader content(reader.Bytes(read_number(reader)));
  const uint32_t count = width >= kCompound ? read_number(content) : 0;
  if (!content.ok()) reader.Fail();
  return {code, content.rest(), count};
}

std::optional<bool> Value::AsBool() const {
  if (code == Code::kBoolean) return BitsOf(payload) != 0;
  if (code == Code::kTrue || code == Code::kFalse) return code == Code::kTrue;
  return std::nullopt;
}

std::optional<uint64_t> Value::AsUnsigned() const {
  using enum Code;
  constexpr std::array kCodes{kUint0,      kUlong0, kUbyte, kSmallUint,
                              kSmallUlong, kUshort, kUint,  kUlong};
  if (std::ranges::count(kCodes, code) == 0) return std::nullopt;
  return BitsOf(payload);
}

std::optional<int64_t> Value::AsSigned() const {
  using enum Code;
  constexpr std::array kCodes{kByte, kSmallInt, kSmallLong, kShort, kInt, kLong};
  if (std::ranges::count(kCodes, code) == 0 || payload.empty()) return std::nullopt;
  const size_t spare_bits = 64 - (8 * payload.size());
  return static_cast<int64_t>(BitsOf(payload) << spare_bits) >> spare_bits;
}

std::optional<int64_t> Value::AsTimestamp() const {
  if (code != Code::kTimestamp) return std::nullopt;
  return static_cast<int64_t>(BitsOf(payload));
}

std::optional<std::string_view> Value::AsText() const {
  using enum Code;
  if (code != kString8 && code != kString32 && code != kSymbol8 && code != kSymbol32)
    return std::nullopt;
  return payload;
}

std::optional<std::string_view> Value::AsBinary() const {
  if (code != Code::kBinary8 && code != Code::kBinary32) return std::nullopt;
  return payload;
}

Section ReadSection(ByteReader& reader) {
  constexpr auto kFirst = static_cast<uint64_t>(Section::kHeader);
  if (ReadCode(reader) != Code::kDescribed) reader.Fail();
  const Value descriptor = Value::ReadAs(ReadCode(reader), reader);
  const uint64_t by_name =
      std::ranges::find(kSectionNames, descriptor.AsText().value_or("")) - kSectionNames.begin();
  const uint64_t position = descriptor.AsUnsigned().value_or(kFirst + by_name) - kFirst;
  if (position >= kSectionNames.size()) reader.Fail();
  return reader.ok() ? static_cast<Section>(kFirst + position) : Section::kFooter;
}

void Writer::Begin(Section section) { Describe(static_cast<uint8_t>(section)); }

void Writer::Describe(uint8_t code) {
  Put(Code::kDescribed);
  Fixed(Code::kSmallUlong, code);
}

void Writer::Uint(uint32_t value) {
  if (value == 0) return Put(Code::kUint0);
  value <= UINT8_MAX ? Fixed(Code::kSmallUint, static_cast<uint8_t>(value))
                     : Fixed(Code::kUint, value);
}

void Writer::Texts(Code code, std::span<const std::string_view> texts) {
  Compound(Code::kArray32, [&] {
    Put(code);
    for (const std::string_view text : texts) {
      PutFixed(out_, static_cast<uint32_t>(text.size()));
      out_.append(text);
    }
    return texts.size();
  });
}

void Writer::Integer(int64_t value) {
  if (std::in_range<int32_t>(value)) return Fixed(Code::kInt, static_cast<uint32_t>(value));
  Fixed(value > 0 ? Code::kUlong : Code::kLong, static_cast<uint64_t>(value));
}

void Writer::Sized(Code small, Code large, std::string_view bytes) {
  bytes.size() <= UINT8_MAX ? Fixed(small, static_cast<uint8_t>(bytes.size()))
                            : Fixed(large, static_cast<uint32_t>(bytes.size()));
  out_.append(bytes);
}

void Writer::Close(size_t start, uint32_t count) {
  auto* head = reinterpret_cast<unsigned char*>(&out_[start]);
  boost::endian::store_big_u32(head, static_cast<uint32_t>(out_.size() - start - sizeof(uint32_t)));
  boost::endian::store_big_u32(head + sizeof(uint32_t), count);
}

}  // namespace quorate::message::amqp10
