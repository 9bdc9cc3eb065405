#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"
#include "absl/functional/any_invocable.h"
#include "broker/cluster/client/shard_clients.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"
#include "proto/shard.pb.h"

namespace quorate::cluster {

// Whether the shard has a leader and a majority, as far as this loop can tell.
bool IsWorking(const LoopContext& context, const Leaders& leaders, const proto::Placement& shard);

// Chooses a shard for each of one sender's new queues, and has it made there. If that shard stops
// working before it has answered, it chooses another.
class QueueMaker {
 public:
  using Callback = absl::AnyInvocable<void(QueueRef)>;

  QueueMaker(LoopContext& context, const Leaders& leaders, ShardClients& shards)
      : context_(context), leaders_(leaders), shards_(shards) {}

  // See Gateway::CreateQueue().
  void Make(proto::QueueConfig config, uint32_t replicas, Callback done);
  void Tick();

 private:
  struct Order {
    proto::QueueConfig config;
    uint32_t replicas = 0;
    Callback done;
    // Zero while it waits for one.
    GroupId shard;
  };

  // Zero if none has a leader.
  GroupId Choose(uint32_t replicas) const;
  void Place(Order order);
  void OnMade(uint64_t number, QueueRef made);

  LoopContext& context_;
  const Leaders& leaders_;
  ShardClients& shards_;
  absl::btree_map<uint64_t, Order> orders_;
  uint64_t last_order_ = 0;
  // The catalog does not count these yet, and an import sends hundreds before it does.
  absl::btree_map<GroupId, size_t> unanswered_;
  Metronome retries_{kPingPeriod};
};

}  // namespace quorate::cluster
