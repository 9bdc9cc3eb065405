#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/any_invocable.h"
#include "broker/cluster/client/shard_clients.h"
#include "broker/cluster/context/loop_context.h"

namespace quorate::cluster {

// One sender's part in the moves of queues. While a queue is frozen it parks what is for that
// queue, and tells the source when all that it sent before has been applied. So nothing is on its
// way when the queue changes shards, and nothing has to be sent twice.
class Detours {
 public:
  using Parked = absl::AnyInvocable<void(ShardClient& shard, QueueId queue)>;

  Detours(LoopContext& context, ShardClient::Shared& shared, ShardClients& shards)
      : context_(context), shared_(shared), shards_(shards) {}

  // Whether every queue is where it was first seen, and none is frozen.
  bool empty() const { return freezes_.empty() && moved_.empty(); }
  QueueRef Locate(QueueRef queue) const;
  // These take what Locate() gave.
  bool IsFrozen(QueueRef queue) const { return freezes_.contains(queue); }
  void Park(QueueRef queue, Parked send);
  void AddConsumer(QueueRef queue, ConsumerId id, Consumer* consumer);

  void RemoveConsumer(ConsumerId id);
  // See Gateway::AwaitShard().
  void AwaitShard(GroupId shard, Task done);

  // Call it before anything is routed by a changed catalog.
  void FollowCatalog();
  void Tick();

 private:
  struct Freeze {
    uint64_t number = 0;
    catalog::Move move;
    // With the transaction that each is part of.
    std::vector<std::pair<uint64_t, Parked>> parked;
    bool is_released = false;
    bool awaits_barrier = false;
    int barriers = 0;
  };
  // What was parked is on its way to `to`.
  struct Settling {
    GroupId from;
    GroupId to;
  };
  struct Registration {
    QueueRef queue;
    Consumer* consumer = nullptr;
  };

  void BeginFreeze(QueueRef queue, const catalog::Move& move);
  void EndFreeze(QueueRef queue, Freeze freeze);
  void SendBarrier(QueueRef queue, Freeze& freeze);
  void SendRelease(QueueRef queue, const Freeze& freeze);
  void NoteMoved(QueueRef from, QueueRef to);

  LoopContext& context_;
  ShardClient::Shared& shared_;
  ShardClients& shards_;
  absl::btree_map<QueueRef, Freeze> freezes_;
  uint64_t last_freeze_ = 0;
  absl::btree_map<uint64_t, Settling> settling_;
  uint64_t last_settling_ = 0;
  // Consumers and open transactions may keep an old address for as long as its queue exists.
  mutable absl::btree_map<QueueRef, QueueRef> moved_;
  size_t tidy_at_ = 0;
  absl::btree_map<ConsumerId, Registration> consumers_;
};

}  // namespace quorate::cluster
