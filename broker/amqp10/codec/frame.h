#pragma once

#include <boost/endian/conversion.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/coding.h"
#include "broker/amqp10/codec/composite.h"

namespace quorate::amqp10 {

// What each side says first, and again after SASL.
inline constexpr std::string_view kSaslHeader("AMQP\x03\x01\x00\x00", 8);
inline constexpr std::string_view kAmqpHeader("AMQP\x00\x01\x00\x00", 8);

// A frame is its size, where its body begins, a type and a channel; then the body.
inline constexpr size_t kFramePrefixSize = 8;
// The smallest max-frame-size that the specification allows.
inline constexpr uint32_t kMinFrameMax = 512;
// A frame of a transfer has no more than this beside its part of the message.
inline constexpr size_t kTransferOverhead = 64;

enum class FrameType : uint8_t { kAmqp = 0, kSasl = 1 };

// Of the frame that begins so, or the size of a prefix while that is too little to tell.
inline size_t SizeOfFrame(std::string_view start) {
  return start.size() < kFramePrefixSize ? kFramePrefixSize : ByteReader(start).Fixed<uint32_t>();
}

struct Frame {
  // Takes the bytes of one frame. Nothing if it is malformed.
  static std::optional<Frame> Read(std::string_view bytes) {
    ByteReader reader(bytes);
    reader.Fixed<uint32_t>();
    const size_t offset = size_t{4} * reader.Fixed<uint8_t>();
    Frame frame{.type = static_cast<FrameType>(reader.Fixed<uint8_t>()),
                .channel = reader.Fixed<uint16_t>()};
    if (offset < kFramePrefixSize) return std::nullopt;
    reader.Bytes(offset - kFramePrefixSize);
    if (!reader.empty()) frame.performative = Value::Read(reader);
    frame.payload = reader.rest();
    return reader.ok() ? std::optional(frame) : std::nullopt;
  }

  // It only shows that its sender is alive.
  bool empty() const { return performative.encoded.empty(); }

  FrameType type = FrameType::kAmqp;
  uint16_t channel = 0;
  Value performative;
  std::string_view payload;
};

// Starts a frame whose body the caller appends. Returns what EndFrame() needs.
inline size_t BeginFrame(std::string& out, uint16_t channel, FrameType type = FrameType::kAmqp) {
  const size_t start = out.size();
  constexpr uint64_t kWordsOfPrefix = 2;
  PutFixed(out, (kWordsOfPrefix << 24) | (static_cast<uint64_t>(type) << 16) | channel);
  return start;
}

inline void EndFrame(std::string& out, size_t start) {
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&out[start]),
                               static_cast<uint32_t>(out.size() - start));
}

template <typename Performative>
void AppendFrame(std::string& out, uint16_t channel, const Performative& performative,
                 FrameType type = FrameType::kAmqp) {
  const size_t start = BeginFrame(out, channel, type);
  Append(performative, out);
  EndFrame(out, start);
}

}  // namespace quorate::amqp10
