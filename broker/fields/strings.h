#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/coding.h"

// AMQP's two kinds of string: bytes behind a length of one byte, or of four.

namespace quorate::fields {

inline constexpr size_t kMaxShortString = 255;

// The longest start of `text` that fits a short string and does not end within a UTF-8 character.
constexpr std::string_view FitShortString(std::string_view text) {
  if (text.size() <= kMaxShortString) return text;
  constexpr size_t kMaxContinuationBytes = 3;
  size_t size = kMaxShortString;
  while (size > kMaxShortString - kMaxContinuationBytes && (text[size] & 0xc0) == 0x80) --size;
  return text.substr(0, size);
}

bool IsUtf8(std::string_view text);
constexpr bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; });
}

// Cuts `text` if it is too long.
inline void PutShortString(std::string& out, std::string_view text) {
  text = FitShortString(text);
  out.push_back(static_cast<char>(text.size()));
  out.append(text);
}

inline void PutLongString(std::string& out, std::string_view text) {
  PutFixed(out, static_cast<uint32_t>(text.size()));
  out.append(text);
}

inline std::string_view ReadShortString(ByteReader& reader) {
  return reader.Bytes(reader.Fixed<uint8_t>());
}

inline std::string_view ReadLongString(ByteReader& reader) {
  return reader.Bytes(reader.Fixed<uint32_t>());
}

}  // namespace quorate::fields
