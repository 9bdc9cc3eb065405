#pragma once

#include <optional>
#include <string>

#include "base/time.h"
#include "broker/message/chunk.h"
#include "broker/stream/codec/frames.h"

namespace quorate::stream {

// A chunk in its place.
struct DeliveredChunk {
  message::Chunk chunk;
  message::StreamPlace place;
};

// Appends all of a Deliver frame but the chunk's data. With `last_chunk` it is of version 2.
void AppendDeliverHead(std::string& out, uint8_t subscription, std::optional<uint64_t> last_chunk,
                       const DeliveredChunk& delivered);

// For a client. It takes what follows the subscription's id in version 1. A chunk of RabbitMQ's own
// bookkeeping comes with only its place. `frame` fails unless the chunk is sound.
DeliveredChunk ReadDeliveredChunk(FrameReader& frame);

}  // namespace quorate::stream
