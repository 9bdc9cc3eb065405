#pragma once

#include <boost/pfr/core.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "broker/amqp/codec.h"
#include "broker/amqp/frame.h"
#include "broker/amqp/methods.h"

// Reads and writes any struct of methods.h. Neighbouring bools share a byte, lowest bit first.

namespace quorate::amqp {

// Zero if `payload` is too short to have one.
inline MethodId IdOf(std::string_view payload) { return ByteReader(payload).Fixed<MethodId>(); }

// Reads a method frame's payload, validating its tables. The result views `payload`, and is nothing
// if that is malformed or another method.
template <typename Method>
std::optional<Method> ParseMethod(std::string_view payload) {
  ByteReader reader(payload);
  if (reader.Fixed<MethodId>() != Method::kId) return std::nullopt;
  Method method;
  uint8_t bits = 0;
  int bits_used = 0;
  boost::pfr::for_each_field(method, [&]<typename Field>(Field& field) {
    if constexpr (std::is_same_v<Field, bool>) {
      if (bits_used == 0) bits = reader.Fixed<uint8_t>();
      field = ((bits >> bits_used++) & 1) != 0;
    } else {
      bits_used = 0;
      ReadField(reader, field);
    }
  });
  if (!reader.ok() || !reader.empty()) return std::nullopt;
  return method;
}

// Whether all its short strings are UTF-8, as the specification requires.
template <typename Method>
bool HasUtf8Names(const Method& method) {
  bool valid = true;
  boost::pfr::for_each_field(method, [&]<typename Field>(const Field& field) {
    if constexpr (std::is_same_v<Field, std::string_view>) valid = valid && IsUtf8(field);
  });
  return valid;
}

// Appends a whole frame.
template <typename Method>
void AppendMethod(std::string& out, uint16_t channel, const Method& method) {
  const size_t start = BeginFrame(out, FrameType::kMethod, channel);
  PutFixed(out, Method::kId);
  int bits_used = 0;
  boost::pfr::for_each_field(method, [&]<typename Field>(const Field& field) {
    if constexpr (std::is_same_v<Field, bool>) {
      if (bits_used == 0) out.push_back(0);
      out.back() = static_cast<char>(out.back() | (static_cast<int>(field) << bits_used++));
    } else {
      bits_used = 0;
      PutField(out, field);
    }
  });
  EndFrame(out, start);
}

}  // namespace quorate::amqp
