#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/ids.h"
#include "proto/roster.pb.h"

// Which queues should move to which shards. A queue keeps its number of replicas.
namespace quorate::catalog {

struct PlannedMove {
  QueueRef queue;
  GroupId to;

  bool operator==(const PlannedMove&) const = default;
};

struct ShardWork {
  // Of all its queues, in any unit.
  uint64_t total = 0;
  // Those that may move, with their parts of that.
  std::vector<std::pair<QueueId, uint64_t>> queues;
};

// Only the shards that are in it give or take queues.
using Workloads = absl::btree_map<GroupId, ShardWork>;

// The work of the busiest member, in parts of the mean. It is 1 if there is none.
double MeasureImbalance(const proto::Roster& roster, const Workloads& work);

// Up to `limit` moves that take work off the busiest members, until the imbalance is `tolerated`.
std::vector<PlannedMove> PlanByWork(const proto::Roster& roster, Workloads work, double tolerated,
                                    size_t limit);

// Up to `limit` moves after which the members lead equally many queues. Each queue's work is 1.
std::vector<PlannedMove> PlanByCount(const proto::Roster& roster, Workloads counts, size_t limit);

}  // namespace quorate::catalog
