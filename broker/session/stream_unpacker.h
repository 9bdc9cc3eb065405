#pragma once

#include <deque>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "base/ids.h"
#include "broker/message/chunk.h"
#include "broker/message/conversion.h"
#include "broker/session/stream_cursor.h"

namespace quorate::session {

// Turns the records of streams into single messages. One serves a whole loop.
class StreamUnpacker {
 public:
  // The type of a message whose body is a batch that cannot be unpacked.
  static constexpr std::string_view kOpaqueBatchType = "stream-batch";

  // The record lasts for the call. It returns whether it wants another.
  using Visitor = absl::FunctionRef<bool(uint64_t offset, const message::Record&)>;

  // Visits the messages of `item` from that offset on. Returns the offset after the last of them.
  // They are converted to AMQP 0-9-1, unless it `keeps_amqp10`.
  uint64_t Visit(QueueRef stream, std::string_view name, const StreamCursor::Item& item,
                 uint64_t from, Visitor visit, bool keeps_amqp10 = false);

  // Frees the memory that it has not used since the last call.
  void Shrink();

 private:
  struct Batch {
    QueueRef stream;
    uint64_t offset = 0;
    std::optional<std::string> messages;
    size_t bytes = 0;
  };

  const std::optional<std::string>& Unpack(QueueRef stream, uint64_t offset,
                                           const message::Entry& entry);

  message::ConversionScratch scratch_;
  // The latest. A reader with a small prefetch comes back for each message.
  std::deque<Batch> batches_;
  size_t batch_bytes_ = 0;
  bool was_used_ = false;
};

}  // namespace quorate::session
