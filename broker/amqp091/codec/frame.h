#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/coding.h"

namespace quorate::amqp091 {

inline constexpr std::string_view kProtocolHeader("AMQP\x00\x00\x09\x01", 8);
// AMQP 0-9's, which clients such as aioamqp send before they speak 0-9-1.
inline constexpr std::string_view kOlderProtocolHeader("AMQP\x01\x01\x00\x09", 8);

// A frame is a type, a channel and a size; then the payload; then kFrameEnd.
inline constexpr size_t kFramePrefixSize = 7;
inline constexpr size_t kFrameOverhead = kFramePrefixSize + 1;
inline constexpr char kFrameEnd = '\xce';
// The smallest frame_max that the specification allows.
inline constexpr uint32_t kMinFrameMax = 4096;

// The only class whose methods carry content.
inline constexpr uint16_t kBasicClass = 60;

enum class FrameType : uint8_t { kMethod = 1, kHeader = 2, kBody = 3, kHeartbeat = 8 };

struct Frame {
  FrameType type = FrameType::kHeartbeat;
  uint16_t channel = 0;
  std::string_view payload;

  bool operator==(const Frame&) const = default;
};

struct ParsedFrame {
  enum class Status { kOk, kIncomplete, kTooLarge, kUnknownType, kBadEnd };

  Status status = Status::kIncomplete;
  // Of the whole frame, or kFramePrefixSize while not even that has come.
  size_t size = kFramePrefixSize;
  Frame frame;
};

// Looks at the frame at the start of `bytes`. One that is larger than `frame_max` is reported as
// soon as its prefix is there.
inline ParsedFrame ParseFrame(std::string_view bytes, size_t frame_max) {
  using enum ParsedFrame::Status;
  ParsedFrame parsed;
  if (bytes.size() < kFramePrefixSize) return parsed;
  ByteReader reader(bytes);
  const auto type = static_cast<FrameType>(reader.Fixed<uint8_t>());
  parsed.frame.type = type;
  parsed.frame.channel = reader.Fixed<uint16_t>();
  parsed.size = reader.Fixed<uint32_t>() + kFrameOverhead;
  if (type != FrameType::kHeartbeat && (type < FrameType::kMethod || type > FrameType::kBody)) {
    parsed.status = kUnknownType;
  } else if (parsed.size > frame_max) {
    parsed.status = kTooLarge;
  } else if (parsed.size <= bytes.size()) {
    parsed.frame.payload = bytes.substr(kFramePrefixSize, parsed.size - kFrameOverhead);
    parsed.status = bytes[parsed.size - 1] == kFrameEnd ? kOk : kBadEnd;
  }
  return parsed;
}

struct ContentHeader {
  // Nothing if `payload` is too short, or of a class that has no content.
  static std::optional<ContentHeader> Parse(std::string_view payload) {
    ByteReader reader(payload);
    const auto class_id = reader.Fixed<uint16_t>();
    reader.Fixed<uint16_t>();  // The unused weight.
    const auto body_size = reader.Fixed<uint64_t>();
    if (!reader.ok() || class_id != kBasicClass) return std::nullopt;
    return ContentHeader{body_size, reader.rest()};
  }

  uint64_t body_size = 0;
  std::string_view properties;
};

// Starts a frame whose payload the caller appends. Returns what EndFrame() needs.
size_t BeginFrame(std::string& out, FrameType type, uint16_t channel);
void EndFrame(std::string& out, size_t start);

void AppendFrame(std::string& out, const Frame& frame);

void AppendContentHeader(std::string& out, uint16_t channel, std::string_view properties,
                         uint64_t body_size);
// As many frames as `frame_max` requires.
void AppendBody(std::string& out, uint16_t channel, std::string_view body, size_t frame_max);
// Both.
void AppendContent(std::string& out, uint16_t channel, std::string_view properties,
                   std::string_view body, size_t frame_max);

}  // namespace quorate::amqp091
