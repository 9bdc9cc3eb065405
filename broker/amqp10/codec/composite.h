#pragma once

#include <boost/pfr/core.hpp>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "broker/message/amqp10/types.h"

namespace quorate::amqp10 {

// Reads and writes the described lists of AMQP 1.0 as plain structs, by the C++ types of their
// fields. A std::string_view is a string, a bool is false when absent, and any other that is
// neither optional nor a Value is mandatory. What has been read views its encoding.

using message::amqp10::Code;
using message::amqp10::Descriptor;
using message::amqp10::Value;
using message::amqp10::Writer;

struct Symbol {
  std::string_view text;
};
struct Binary {
  std::string_view bytes;
};
enum class Role : bool { kSender, kReceiver };

// Each returns false if the value is of another type.
template <std::unsigned_integral T>
bool ReadField(const Value& value, T& field) {
  const std::optional<uint64_t> number = value.AsUnsigned();
  field = static_cast<T>(number.value_or(0));
  return number == field;
}
inline bool ReadField(const Value& value, bool& field) {
  field = value.AsBool() == true;
  return value.is_null() || value.AsBool();
}
inline bool ReadField(const Value& value, Role& field) {
  field = value.AsBool() == true ? Role::kReceiver : Role::kSender;
  return value.AsBool().has_value();
}
inline bool ReadField(const Value& value, std::string_view& field) {
  field = value.payload;
  return value.AsText().has_value();
}
inline bool ReadField(const Value& value, Symbol& field) { return ReadField(value, field.text); }
inline bool ReadField(const Value& value, Binary& field) {
  field.bytes = value.payload;
  return value.AsBinary().has_value();
}
inline bool ReadField(const Value& value, Value& field) {
  field = value;
  return true;
}
template <typename T>
bool ReadField(const Value& value, std::optional<T>& field) {
  return value.is_null() || ReadField(value, field.emplace());
}

inline void WriteField(Writer& out, uint8_t field) { out.Fixed(Code::kUbyte, field); }
inline void WriteField(Writer& out, uint16_t field) { out.Fixed(Code::kUshort, field); }
inline void WriteField(Writer& out, uint32_t field) { out.Uint(field); }
inline void WriteField(Writer& out, uint64_t field) { out.Ulong(field); }
inline void WriteField(Writer& out, bool field) { out.Bool(field); }
inline void WriteField(Writer& out, Role field) { out.Bool(field == Role::kReceiver); }
inline void WriteField(Writer& out, std::string_view field) { out.String(field); }
inline void WriteField(Writer& out, Symbol field) { out.Symbol(field.text); }
inline void WriteField(Writer& out, Binary field) { out.Binary(field.bytes); }
inline void WriteField(Writer& out, const Value& field) {
  field.is_null() ? out.Null() : out.Raw(field.encoded);
}
template <typename T>
void WriteField(Writer& out, const std::optional<T>& field) {
  field ? WriteField(out, *field) : out.Null();
}

// Whether it need not be written, at the end of a list.
template <typename T>
bool IsAbsent(const T& field) {
  if constexpr (std::same_as<T, Value>) {
    return field.is_null();
  } else if constexpr (std::same_as<T, bool> || requires { field.has_value(); }) {
    return !field;
  } else {
    return false;
  }
}

// Nothing if the value is of another type, or any of its fields is.
template <typename Composite>
std::optional<Composite> Parse(const Value& value) {
  std::optional<Composite> parsed;
  if (!value.is_list() || !value.Is(Composite::kType)) return parsed;
  ByteReader reader(value.payload);
  uint32_t left = value.count;
  bool fits = true;
  boost::pfr::for_each_field(parsed.emplace(), [&](auto& field) {
    fits = ReadField(left > 0 ? Value::Read(reader) : Value(), field) && fits;
    left -= left > 0 ? 1 : 0;
  });
  if (!fits || !reader.ok()) parsed.reset();
  return parsed;
}

template <typename Composite>
void Append(const Composite& composite, std::string& out) {
  size_t count = 0;
  boost::pfr::for_each_field(composite, [&](const auto& field, size_t index) {
    if (!IsAbsent(field)) count = index + 1;
  });
  Writer writer(out);
  writer.Describe(static_cast<uint8_t>(Composite::kType.code));
  if (count == 0) return writer.Put(Code::kList0);
  writer.Compound(Code::kList32, [&] {
    boost::pfr::for_each_field(composite, [&](const auto& field, size_t index) {
      if (index < count) WriteField(writer, field);
    });
    return count;
  });
}

// To be a field of another, by way of Value::Of().
template <typename Composite>
std::string Encode(const Composite& composite) {
  std::string out;
  Append(composite, out);
  return out;
}

}  // namespace quorate::amqp10
