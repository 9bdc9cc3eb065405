#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "broker/amqp091/codec/frame.h"

// A content header cannot be split, so a message's properties must fit one frame of whoever gets
// it.
namespace quorate::amqp091 {

constexpr size_t RoomForProperties(size_t frame_max) {
  // The class, the weight and the body's size.
  constexpr size_t kHeaderPrefixSize = 12;
  return frame_max - kFrameOverhead - kHeaderPrefixSize;
}

// Their size without the headers that the broker adds.
size_t PublishedSize(std::string_view properties);

// Leaves out as little as will make them fit `room`, which is that of a legal frame. First go the
// CC keys in x-death, then its oldest entries, and then the broker's other headers. Last go the
// publisher's, the largest first, and the header x-omitted-headers counts those.
std::string FitProperties(std::string_view properties, size_t room);

}  // namespace quorate::amqp091
