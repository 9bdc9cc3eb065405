#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/btree_set.h"
#include "broker/cluster/context.h"
#include "broker/cluster/shard_keeper.h"
#include "broker/cluster/stream_gateway.h"

namespace quorate::cluster {

class Replica;
class Worker;

// The workers of a node, one for each loop.
using Crew = std::vector<std::unique_ptr<Worker>>;

// Posts `task` to every worker's loop. `done`, if set, then runs on the first loop.
void OnEveryLoop(const Crew& crew, const std::function<void(Worker&)>& task, Task done = nullptr);

// All that runs on one loop: its shards and its gateway. Use it only from that loop.
class Worker {
 public:
  Worker(const Site& site, uint32_t loop, const Crew& crew)
      : crew_(crew), context_(site, loop), gateway_(context_), shards_(context_, gateway_) {}

  Context& context() { return context_; }
  StreamGateway& gateway() { return gateway_; }
  ShardKeeper& shards() { return shards_; }

  // Call it once: it repeats itself.
  void Tick();
  void Handle(Message& message);
  void SetStanding(Standing standing);
  void ForEachReplica(absl::FunctionRef<void(Replica&)> visit) const;

  // The newest roster revision at which all its shards had caught up. Thread-safe.
  uint64_t caught_up_at() const { return caught_up_at_; }
  // Whether one of its replicas had caught up, and no longer keeps up. Thread-safe.
  bool has_fallen_behind() const { return has_fallen_behind_; }

 private:
  void AnnounceCurrentReplicas();
  void Report(const Message& request);

  const Crew& crew_;
  Context context_;
  StreamGateway gateway_;
  ShardKeeper shards_;
  std::vector<GroupId> current_replicas_;
  std::atomic<uint64_t> caught_up_at_ = 0;
  std::atomic<bool> has_fallen_behind_ = false;
};

}  // namespace quorate::cluster
