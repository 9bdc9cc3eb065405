#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "base/lifetime.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/shard/outbox_router.h"
#include "broker/queue/shard/shard.h"

namespace quorate::cluster {

// On a shard's leader, looks for routes for the dead letters that its queues keep. Once any letter
// of a queue has one, it sends them all through the outbox again, in order.
//
// It reads a letter once after it arrives and once after the routes may have changed, at a bounded
// pace, and writes nothing until it finds a route.
class RouteWatch {
 public:
  RouteWatch(LoopContext& context, Gateway& gateway, GroupId id, queue::Shard& shard)
      : context_(context), gateway_(gateway), id_(id), shard_(shard), router_(context, id) {}

  void Restart(bool leading);
  void OnApplied();
  void Tick();

 private:
  struct Keeper {
    // The letters from this id on have never been looked at.
    uint64_t unseen = 0;
    // A lap goes round the others from wherever the last one stopped, so that frequent changes
    // starve none.
    uint64_t cursor = 0;
    uint64_t left_in_lap = 0;
    // Encoded, as of the lap's start.
    std::string route;
    bool awake = false;
    bool retrying = false;
  };

  void Watch(QueueId queue);
  void Wake(QueueId queue, Keeper& keeper);
  void StartLap(QueueId queue, Keeper& keeper);
  void FollowTopology();
  void Pump();
  IdRange NextIds(QueueId queue, const Keeper& keeper) const;
  void Read(QueueId queue, std::vector<queue::OutboxMessage> letters);
  // From the start of `letters`, for as long as they have records.
  void Examine(QueueId queue, std::span<const queue::OutboxMessage> letters);
  void Retry(QueueId queue, Keeper& keeper);

  LoopContext& context_;
  Gateway& gateway_;
  const GroupId id_;
  queue::Shard& shard_;
  OutboxRouter router_;

  bool leading_ = false;
  absl::btree_map<QueueId, Keeper> keepers_;
  // Those that may have letters to look at, in turn.
  Fifo<QueueId> awake_;
  uint64_t topology_hash_ = 0;
  // How much more it may do in this tick, counted in small letters.
  int64_t allowance_ = 0;
  bool reading_ = false;
  // Lasts until the next restart.
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
