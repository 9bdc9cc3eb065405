#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "broker/stomp/codec/frame.h"
#include "broker/stomp/codec/header_reader.h"

// Between a frame's headers and a message's properties, which are encoded as in AMQP 0-9-1.
namespace quorate::stomp {

// Those of a SEND. `reply_queue` takes the place of its reply-to header.
std::string ReadProperties(HeaderReader& headers, std::optional<std::string_view> reply_queue);

// For a MESSAGE. None of the message's own headers can pass for one that the broker gives.
void WriteProperties(std::string_view properties, FrameWriter& frame);

}  // namespace quorate::stomp
