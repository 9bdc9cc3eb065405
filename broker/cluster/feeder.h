#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "broker/cluster/body_cache.h"
#include "broker/cluster/context.h"
#include "broker/queue/shard.h"

namespace quorate::cluster {

// Sends a shard's events, with the bodies of their deliveries, to the streams that subscribe at
// this replica. Events are committed state, so any replica can do it.
class Feeder {
 public:
  Feeder(Context& context, GroupId id, queue::Shard& shard, BodyCache& bodies)
      : context_(context), id_(id), shard_(shard), bodies_(bodies) {}

  void HandleSubscribe(const Message& message);
  void SendNewEvents();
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

  void Pump(StreamId stream, Subscription& subscription);
  bool FindBodies(StreamId stream, ConsumerId consumer, Subscription& subscription);
  void OnLoaded(StreamId stream, uint64_t load, ConsumerId consumer);
  Message StartFeed(StreamId stream, const Subscription& subscription) const;
  void Send(Subscription& subscription, Message feed);

  Context& context_;
  const GroupId id_;
  queue::Shard& shard_;
  BodyCache& bodies_;
  absl::btree_map<StreamId, Subscription> subscriptions_;
  uint64_t last_load_ = 0;
};

}  // namespace quorate::cluster
