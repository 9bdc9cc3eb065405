#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/fifo.h"
#include "base/loop.h"
#include "broker/server/channel_context.h"
#include "broker/server/message_router.h"

namespace quorate::server {

// Sends a channel's routed messages to their shards, returns those that go nowhere, and confirms
// them. Confirms leave in the order of publishing, so that one frame covers a whole batch.
class Publishing {
 public:
  explicit Publishing(ChannelContext& context);
  ~Publishing();

  // Later messages are confirmed, and numbered from 1. A second call changes nothing.
  void StartConfirming() { confirming_ = true; }
  bool confirming() const { return confirming_; }

  void Publish(const Message& message);

  // Sends the confirms that are due.
  void SendConfirms();

  // Makes the channel wait until every message so far is applied.
  void AwaitApplied();
  // Whether a queue has refused a message since the last call.
  bool TakeRefusal() { return std::exchange(refused_, false); }

  void Describe(proto::ChannelReport& report) const;
  // Frees the memory that it is not using.
  void Shrink();

 private:
  class Receiver;

  struct Unconfirmed {
    // Those that have yet to apply it.
    uint32_t shards = 0;
    bool refused = false;
  };

  void Count(const Message& message, bool routed);
  void OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused);

  ChannelContext& context_;
  const std::shared_ptr<cluster::Publisher> receiver_;
  // Every message takes a tag, confirmed or not.
  uint64_t next_tag_ = 1;
  // Each message counts once for each of its shards.
  uint64_t unapplied_count_ = 0;
  Share unapplied_bytes_;
  // One, once the channel has published.
  Share publisher_;
  bool refused_ = false;
  Task on_all_applied_;

  bool confirming_ = false;
  uint64_t last_confirmed_number_ = 0;
  // The latest messages, up to the one before next_tag_.
  Fifo<Unconfirmed> unconfirmed_;
};

}  // namespace quorate::server
