#pragma once

#include <memory>
#include <optional>
#include <span>

#include "base/ids.h"
#include "base/lifetime.h"
#include "base/segment.h"
#include "broker/message/record.h"
#include "proto/shard.pb.h"

namespace quorate::cluster {
struct StreamPage;
}  // namespace quorate::cluster

namespace quorate::session {

class LoopClients;

// Where in a stream a reader begins.
struct StreamStart {
  enum class Kind : uint8_t {
    kFirst,
    // The newest record.
    kLast,
    kNext,
    // One that is beyond the end means the next.
    kOffset,
    // One that is beyond the end is waited for.
    kExactOffset,
    kTime,
  };

  Kind kind = Kind::kNext;
  uint64_t offset = 0;
  WallTime time;
};

// One reader's place in a stream. It holds records only from Peek() until Rest(), so a reader that
// waits for its client costs next to nothing.
class StreamCursor {
 public:
  // It lasts until the cursor's next call.
  struct Item {
    IdRange offsets;
    WallTime time;
    message::Record record;
  };

  // `on_readable` runs once after a Peek() that found nothing, and never inside a call.
  StreamCursor(LoopClients& clients, QueueRef stream, Task on_readable)
      : clients_(clients), stream_(stream), on_readable_(std::move(on_readable)) {}

  // `bounds` are the stream's as of the client's request, or later. Until this it gives nothing.
  void Start(const StreamStart& start, const proto::StreamBounds& bounds);
  void Stop();

  // The record that holds offset(), or else the next. Nothing if it is not at hand.
  std::optional<Item> Peek();
  // The same, from that offset on, among the records that the last Peek() has brought.
  std::optional<Item> PeekAt(uint64_t offset) const;
  void MoveTo(uint64_t offset) { offset_ = offset; }
  // Lets go of the records.
  void Rest() { page_.reset(); }

  // False until it has started, and while a time is being looked up.
  bool is_placed() const { return is_placed_; }
  // Of the next message to be read.
  uint64_t offset() const { return offset_; }
  // Where the stream's newest record began when the last Peek() was answered.
  uint64_t last_chunk() const { return last_chunk_; }

 private:
  void Hold(std::shared_ptr<const cluster::StreamPage> page);

  LoopClients& clients_;
  const QueueRef stream_;
  Task on_readable_;
  // Before Start(), and while a request is on its way.
  bool is_waiting_ = true;
  bool is_placed_ = false;
  uint64_t offset_ = 0;
  uint64_t known_end_ = 0;
  uint64_t last_chunk_ = 0;
  std::shared_ptr<const cluster::StreamPage> page_;
  Lifetime lifetime_;
};

}  // namespace quorate::session
