#include "broker/session/stream_unpacker.h"

#include "broker/message/entry_batch.h"
#include "broker/message/properties.h"

namespace quorate::session {

uint64_t StreamUnpacker::Visit(QueueRef stream, std::string_view name,
                               const StreamCursor::Item& item, uint64_t from, Visitor visit,
                               bool keeps_amqp10) {
  was_used_ = true;
  uint64_t offset = item.offsets.begin;
  if (item.record.format != message::Format::kChunk) {
    visit(offset, keeps_amqp10 ? item.record : message::AsAmqp091(item.record, scratch_));
    return item.offsets.end;
  }
  // Returns whether to go on.
  const auto give = [&](std::string_view encoded) {
    const uint64_t own = offset++;
    return own < from || visit(own, (keeps_amqp10 ? message::RecordOfEntry : message::FromAmqp10)(
                                        encoded, name, scratch_));
  };
  for (ByteReader entries(item.record.body); !entries.empty();) {
    const message::Entry entry = message::Entry::Read(entries);
    if (offset + entry.messages <= from) {
      offset += entry.messages;
    } else if (!entry.is_batch()) {
      if (!give(entry.payload)) return offset;
    } else if (const std::optional<std::string>& messages = Unpack(stream, offset, entry)) {
      for (ByteReader reader(*messages); !reader.empty();) {
        if (!give(reader.Bytes(reader.Fixed<uint32_t>()))) return offset;
      }
    } else {
      const std::string properties = message::Properties{.type = kOpaqueBatchType}.Encode();
      const uint64_t first = std::max(std::exchange(offset, offset + entry.messages), from);
      if (!visit(first, {.routing_key = name, .properties = properties, .body = entry.encoded}))
        return offset;
    }
  }
  return item.offsets.end;
}

const std::optional<std::string>& StreamUnpacker::Unpack(QueueRef stream, uint64_t offset,
                                                         const message::Entry& entry) {
  constexpr size_t kMostBatches = 64;
  for (const Batch& batch : batches_) {
    if (batch.stream == stream && batch.offset == offset) return batch.messages;
  }
  while (!batches_.empty() && (batches_.size() == kMostBatches ||
                               batch_bytes_ + entry.plain_size > message::kLargestUnpackedBatch)) {
    batch_bytes_ -= batches_.front().bytes;
    batches_.pop_front();
  }
  Batch& added = batches_.emplace_back(Batch{stream, offset, message::UnpackBatch(entry)});
  added.bytes = added.messages ? added.messages->size() : 0;
  batch_bytes_ += added.bytes;
  return added.messages;
}

void StreamUnpacker::Shrink() {
  if (std::exchange(was_used_, false)) return;
  batches_.clear();
  batch_bytes_ = 0;
  scratch_.body.clear();
  scratch_.body.shrink_to_fit();
}

}  // namespace quorate::session
