#include "broker/message/amqp10/types.h"

#include <algorithm>
#include <array>
#include <utility>

namespace quorate::message::amqp10 {

namespace {

constexpr auto kSectionNames = std::to_array<std::string_view>(
    {"amqp:header:list", "amqp:delivery-annotations:map", "amqp:message-annotations:map",
     "amqp:properties:list", "amqp:application-properties:map", "amqp:data:binary",
     "amqp:amqp-sequence:list", "amqp:amqp-value:*", "amqp:footer:map"});

Code ReadCode(ByteReader& reader) { return static_cast<Code>(reader.Fixed<uint8_t>()); }

uint64_t BitsOf(std::string_view payload) {
  uint64_t bits = 0;
  for (const char byte : payload) bits = (bits << 8) | static_cast<uint8_t>(byte);
  return bits;
}

}  // namespace

Value Value::Read(ByteReader& reader) {
  Code code = ReadCode(reader);
  if (code == Code::kDescribed) {
    ReadAs(ReadCode(reader), reader);
    code = ReadCode(reader);
  }
  return ReadAs(code, reader);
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

void Writer::Begin(Section section) {
  Put(Code::kDescribed);
  Fixed(Code::kSmallUlong, static_cast<uint8_t>(section));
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
  std::string head;
  PutFixed(head, static_cast<uint32_t>(out_.size() - start - sizeof(uint32_t)));
  PutFixed(head, count);
  out_.replace(start, head.size(), head);
}

}  // namespace quorate::message::amqp10
