#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/lifetime.h"
#include "broker/catalog/roster/balance.h"
#include "broker/cluster/client/loop_gateway.h"
#include "broker/cluster/context/loop_context.h"

namespace quorate::cluster {

// On the catalog's leader, wishes queues to other shards: those whose shard has another number of
// replicas than they ask for, and busy ones while some member has far more work than the others.
class QueueBalancer {
 public:
  QueueBalancer(LoopContext& context, LoopGateway& gateway)
      : context_(context), gateway_(gateway), reviews_(context.node.options.load_period) {}

  void HandleLoad(const proto::ShardLoad& load) { loads_[GroupId(load.group())] = load; }
  void Tick();
  // The numbers of replicas for which it has found no shard since the last call.
  absl::btree_set<uint32_t> TakeWantedSizes() { return std::exchange(wanted_sizes_, {}); }

 private:
  void FindMisfits();
  // Zero if none works.
  GroupId ChooseTarget(uint32_t replicas, const absl::btree_map<GroupId, size_t>& wished);
  void ReviewLoad();
  catalog::Workloads TakeWorkloads();
  void Wish(QueueRef queue, GroupId shard);

  LoopContext& context_;
  LoopGateway& gateway_;
  Incarnation wishing_as_;
  size_t wishes_under_way_ = 0;
  // The change of the topology at which the last search began, unless that has left a misfit.
  std::optional<Index> searched_at_;
  QueueRef searched_through_;
  Metronome searches_{kRetryPeriod};
  absl::btree_set<uint32_t> wanted_sizes_;
  absl::btree_map<GroupId, proto::ShardLoad> loads_;
  Metronome reviews_;
  // For how many reviews in a row the members have been uneven, and no queue has moved.
  int uneven_reviews_ = 0;
  int calm_reviews_ = 0;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
