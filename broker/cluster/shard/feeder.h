#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "base/segment.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/queue/shard/shard.h"

namespace quorate::cluster {

// The messages that one shard has lately read back from its segments.
class BodyCache {
 public:
  BodyCache(LoopContext& context, GroupId shard) : context_(context), shard_(shard) {}

  // Empty if the message is not cached.
  SharedBytes Find(LaneId lane, uint64_t id);

  // Reads that message, and those that follow it up to about `bytes`. While `done` runs, Find() has
  // it unless it was no longer on disk.
  void Load(LaneId lane, uint64_t id, size_t bytes, Task done);

  // Lets go of what has not been used lately.
  void Tick();
  // Also cancels the loads under way.
  void Clear();

 private:
  struct Chunk {
    LaneId lane;
    // By rising id, and not empty.
    std::vector<StoredMessage> messages;
    size_t bytes = 0;
  };

  void Insert(LaneId lane, std::vector<StoredMessage> messages);

  LoopContext& context_;
  const GroupId shard_;
  // The one used last is at the back.
  std::vector<Chunk> chunks_;
  Instant last_load_;
  Lifetime lifetime_;
};

// Sends a shard's events, with the bodies of their deliveries, to the senders that subscribe at
// this replica. Events are committed state, so any replica can do it.
class Feeder {
 public:
  Feeder(LoopContext& context, GroupId id, queue::Shard& shard, BodyCache& bodies)
      : context_(context), id_(id), shard_(shard), bodies_(bodies) {}

  void HandleSubscribe(const PeerMessage& message);
  void SendNewEvents(SenderId sender);
  void Tick();
  // The shard was replaced. Subscribers notice at their next poll.
  void Clear() { subscriptions_.clear(); }

 private:
  struct Sent {
    uint64_t next_event = 0;
    size_t cost = 0;
  };
  struct Subscription {
    MemberId member;
    uint64_t epoch = 0;
    uint64_t next_event = 0;
    Instant last_heard;
    Fifo<Sent> unacknowledged;
    size_t unacknowledged_cost = 0;

    // The deliveries of event `next_event` while their bodies are being read, and how many of them
    // have one.
    std::vector<queue::HeldDelivery> deliveries;
    size_t complete = 0;
    // How many reads they have taken so far.
    size_t loads = 0;
    // Names the read that it waits for, if any.
    uint64_t load = 0;
  };

  void Pump(SenderId sender, Subscription& subscription);
  bool FindBodies(SenderId sender, ConsumerId consumer, Subscription& subscription);
  void OnLoaded(SenderId sender, uint64_t load, ConsumerId consumer);
  PeerMessage StartFeed(SenderId sender, const Subscription& subscription) const;
  void Send(Subscription& subscription, PeerMessage feed);

  LoopContext& context_;
  const GroupId id_;
  queue::Shard& shard_;
  BodyCache& bodies_;
  absl::btree_map<SenderId, Subscription> subscriptions_;
  uint64_t last_load_ = 0;
};

}  // namespace quorate::cluster
