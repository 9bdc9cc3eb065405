#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/btree_set.h"
#include "broker/cluster/client/loop_gateway.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/shard/shard_keeper.h"

namespace quorate::cluster {

class Replica;
class LoopHost;

// The hosts of a node, one for each loop.
using LoopHosts = std::vector<std::unique_ptr<LoopHost>>;

// Posts `task` to every host's loop. `done`, if set, then runs on the first loop.
void OnEveryLoop(const LoopHosts& hosts, const std::function<void(LoopHost&)>& task,
                 Task done = nullptr);

// All that runs on one loop: its shards and its gateway. Use it only from that loop.
class LoopHost {
 public:
  LoopHost(const NodeContext& node, uint32_t loop, const LoopHosts& hosts)
      : hosts_(hosts), context_(node, loop), gateway_(context_), shards_(context_, gateway_) {}

  LoopContext& context() { return context_; }
  LoopGateway& gateway() { return gateway_; }
  ShardKeeper& shards() { return shards_; }

  // Call it once: it repeats itself.
  void Tick();
  void Handle(PeerMessage& message);
  void SetStanding(Standing standing);
  void ForEachReplica(absl::FunctionRef<void(Replica&)> visit) const;

  // The most by which a tick has come late in the last 30 to 60 s.
  Duration longest_stall() const { return std::max(stall_, earlier_stall_); }

  // The newest roster revision at which all its shards had caught up. Thread-safe.
  uint64_t caught_up_at() const { return caught_up_at_; }
  // Whether one of its replicas had caught up, and no longer keeps up. Thread-safe.
  bool has_fallen_behind() const { return has_fallen_behind_; }

 private:
  void MeasureStall();
  void AnnounceCurrentReplicas();
  void Report(const PeerMessage& request);

  const LoopHosts& hosts_;
  LoopContext context_;
  LoopGateway gateway_;
  ShardKeeper shards_;
  std::vector<GroupId> current_replicas_;
  std::optional<Instant> tick_due_;
  Metronome stall_periods_{std::chrono::seconds(30)};
  Duration stall_{};
  Duration earlier_stall_{};
  std::atomic<uint64_t> caught_up_at_ = 0;
  std::atomic<bool> has_fallen_behind_ = false;
};

}  // namespace quorate::cluster
