#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "base/fifo.h"
#include "broker/catalog/model/refusal.h"
#include "broker/fields/field_table.h"
#include "broker/message/stream_filter.h"
#include "broker/session/stream_cursor.h"

namespace quorate::session {

// What the arguments of a consumer ask of a stream.
struct StreamWish {
  static Refusal Read(const catalog::Resource& stream, fields::TableView arguments, WallTime now,
                      StreamWish& wish);

  StreamStart start;
  message::StreamFilter filter;
};

// Gives a consumer of single messages those of a stream, for as long as it has room.
class StreamFeed {
 public:
  class Taker {
   public:
    virtual ~Taker() = default;
    // After it has said no, it must call Wake() when that changes.
    virtual bool HasRoomForMessage() = 0;
    // The same for a large one.
    virtual bool AdmitsMessage(size_t bytes) = 0;
    // Otherwise messages are converted to AMQP 0-9-1.
    virtual bool takes_amqp10() const = 0;
    virtual bool Wants(const message::Record& record) = 0;
    // The feed has had a turn.
    virtual void OnFed() = 0;
    // Its offset is among its headers.
    virtual void TakeMessage(const message::Record& record) = 0;
  };

  StreamFeed(LoopClients& clients, QueueRef stream, std::string_view name, StreamWish wish,
             Taker& taker);

  void Start(const proto::StreamBounds& bounds);
  void Stop() { cursor_.Stop(); }
  // Has Feed() called soon.
  void Wake();
  bool is_placed() const { return cursor_.is_placed(); }
  uint64_t offset() const { return cursor_.offset(); }
  uint64_t given() const { return given_; }

 private:
  friend class StreamFeeds;

  // Returns whether it has more to do at once.
  bool Feed();
  // Returns whether the taker has had it.
  bool Give(uint64_t offset, message::Record record);

  LoopClients& clients_;
  const QueueRef stream_;
  // The taker keeps it.
  const std::string_view name_;
  const StreamWish wish_;
  Taker& taker_;
  StreamCursor cursor_;
  uint64_t given_ = 0;
  bool is_in_line_ = false;
  Lifetime lifetime_;
};

// Lets the feeds of one loop take turns, in slices.
class StreamFeeds {
 public:
  explicit StreamFeeds(LoopClients& clients);

  void Add(WeakRef<StreamFeed> feed);
  // They wait while the node has no lease.
  void Resume() { run_.Schedule(); }

 private:
  void Run();

  LoopClients& clients_;
  Fifo<WeakRef<StreamFeed>> line_;
  Deferred run_;
};

}  // namespace quorate::session
