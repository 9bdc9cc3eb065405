#include "broker/stream/codec/deliver.h"

namespace quorate::stream {

namespace {

constexpr uint8_t kMagicAndVersion = 0x50;
constexpr uint8_t kChunkOfMessages = 0;

}  // namespace

void AppendDeliverHead(std::string& out, uint8_t subscription, std::optional<uint64_t> last_chunk,
                       const DeliveredChunk& delivered) {
  const auto& [chunk, place] = delivered;
  // No client makes anything of RabbitMQ's count of leaders.
  constexpr uint64_t kEpoch = 1;
  // The sizes of a trailer and a filter, neither of which is sent, and spare bytes.
  constexpr uint64_t kUnused = 0;

  FrameWriter frame(out, Key::kDeliver, /*is_response=*/false, last_chunk ? 2 : 1);
  frame.Put(subscription);
  if (last_chunk) frame.Put(*last_chunk);
  frame.Put(kMagicAndVersion).Put(kChunkOfMessages).Put(chunk.entries).Put(chunk.messages);
  frame.Put(static_cast<uint64_t>(place.time.time_since_epoch().count()))
      .Put(kEpoch)
      .Put(place.offset);
  frame.Put(chunk.crc).PutCount(chunk.data.size()).Put(kUnused).Announce(chunk.data.size());
}

DeliveredChunk ReadDeliveredChunk(FrameReader& frame) {
  DeliveredChunk delivered;
  auto& [chunk, place] = delivered;
  frame.Fixed<uint8_t>();
  const bool has_messages = frame.Fixed<uint8_t>() == kChunkOfMessages;
  chunk.entries = frame.Fixed<uint16_t>();
  chunk.messages = frame.Fixed<uint32_t>();
  place.time = WallTime(Duration(static_cast<int64_t>(frame.Fixed<uint64_t>())));
  frame.Fixed<uint64_t>();
  place.offset = frame.Fixed<uint64_t>();
  chunk.crc = frame.Fixed<uint32_t>();
  if (!has_messages) return {.place = place};
  const auto size = frame.Fixed<uint32_t>();
  frame.Fixed<uint64_t>();
  chunk.data = frame.Bytes(size);
  if (!chunk.IsSound()) frame.Fail();
  return delivered;
}

}  // namespace quorate::stream
