#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "base/segment.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/shard/body_cache.h"
#include "broker/queue/shard/shard.h"

namespace quorate::cluster {

// Sends a shard's events, with the bodies of their deliveries, to the senders that subscribe at
// this replica. Events are committed state, so any replica can do it.
class Feeder {
 public:
  // How many events previews may run ahead. Every replica keeps an event until it has been sent in
  // its place, so a sender whose reads hang must come to a halt.
  static constexpr uint64_t kMostPreviewed = 4096;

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
    uint64_t next_preview = 0;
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
  void SendInOrder(SenderId sender, Subscription& subscription);
  void SendPreviews(SenderId sender, Subscription& subscription);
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
