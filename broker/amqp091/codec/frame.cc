#include "broker/amqp091/codec/frame.h"

#include <array>

namespace quorate::amqp091 {
namespace {

constexpr size_t kChannelOffset = 1;
constexpr size_t kSizeOffset = 3;
// The class, the weight and the body's size.
constexpr size_t kContentHeaderSize = 12;

template <std::unsigned_integral T>
void Store(char* place, T value) {
  value = boost::endian::native_to_big(value);
  std::memcpy(place, &value, sizeof value);
}

// A frame's prefix, and room for what follows it, so that both take one append.
template <size_t kRoom = 0>
std::array<char, kFramePrefixSize + kRoom> Prefix(FrameType type, uint16_t channel, size_t size) {
  std::array<char, kFramePrefixSize + kRoom> prefix{static_cast<char>(type)};
  Store(&prefix[kChannelOffset], channel);
  Store(&prefix[kSizeOffset], static_cast<uint32_t>(size));
  return prefix;
}

}  // namespace

size_t BeginFrame(std::string& out, FrameType type, uint16_t channel) {
  const size_t start = out.size();
  const auto prefix = Prefix(type, channel, 0);
  out.append(prefix.data(), prefix.size());
  return start;
}

void EndFrame(std::string& out, size_t start) {
  Store(&out[start + kSizeOffset], static_cast<uint32_t>(out.size() - start - kFramePrefixSize));
  out.push_back(kFrameEnd);
}

void AppendFrame(std::string& out, const Frame& frame) {
  const auto prefix = Prefix(frame.type, frame.channel, frame.payload.size());
  out.append(prefix.data(), prefix.size()).append(frame.payload).push_back(kFrameEnd);
}

void AppendContentHeader(std::string& out, uint16_t channel, std::string_view properties,
                         uint64_t body_size) {
  auto header = Prefix<kContentHeaderSize>(FrameType::kHeader, channel,
                                           kContentHeaderSize + properties.size());
  Store(&header[kFramePrefixSize], kBasicClass);
  Store<uint64_t>(&header[header.size() - sizeof(uint64_t)], body_size);
  out.append(header.data(), header.size()).append(properties).push_back(kFrameEnd);
}

void AppendBody(std::string& out, uint16_t channel, std::string_view body, size_t frame_max) {
  while (!body.empty()) {
    const std::string_view part = body.substr(0, frame_max - kFrameOverhead);
    AppendFrame(out, {FrameType::kBody, channel, part});
    body.remove_prefix(part.size());
  }
}

void AppendContent(std::string& out, uint16_t channel, std::string_view properties,
                   std::string_view body, size_t frame_max) {
  AppendContentHeader(out, channel, properties, body.size());
  AppendBody(out, channel, body, frame_max);
}

}  // namespace quorate::amqp091
