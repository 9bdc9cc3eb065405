#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/status/status.h"
#include "base/lifetime.h"
#include "broker/catalog/catalog.h"
#include "broker/cluster/context/messenger.h"
#include "broker/cluster/context/node_context.h"
#include "broker/cluster/context/status.h"
#include "broker/queue/model/shard_types.h"
#include "storage/disk.h"

namespace quorate::cluster {

class Group;

// The node's position in the cluster. The first loop decides it and tells the others.
struct Standing {
  // Zero between two incarnations.
  Incarnation incarnation;
  // Why the last one ended.
  std::string end_reason;
  Instant lease_until;
  // Once true, the catalog is at least as new as anything that the node's disk has acted on.
  bool has_had_lease = false;
  // Every node that serves has applied the catalog up to here.
  Index settled;
  bool stopping = false;
  // An operator has sent its clients and its leaderships elsewhere.
  bool drained = false;
  // The worst of any member.
  Alarm alarm;

  bool operator==(const Standing&) const = default;
};

// What the parts that run on one loop share.
class LoopContext {
 public:
  LoopContext(const NodeContext& shared, uint32_t index)
      : node(shared),
        loop_index(index),
        loop(*shared.loops[index]),
        messenger(shared, loop, index),
        random(shared.options.seed + index + 1) {}

  const proto::Roster& roster() const { return catalog.roster(); }
  SenderId sender() const { return {standing.incarnation, loop_index}; }

  // Runs `job` with a view of the disk as it is now, off the loop, and then `done` with its result.
  template <typename Job, typename Done>
  void Read(const Lifetime& lifetime, Job job, Done done,
            void (storage::Disk::*offload)(Task) = &storage::Disk::Offload) const {
    (node.disk->*offload)([&target = loop, view = node.disk->View(), job = std::move(job),
                           done = lifetime.Guard(std::move(done))]() mutable {
      target.Post(
          [result = job(*view), done = std::move(done)]() mutable { done(std::move(result)); });
    });
  }

  void Write(storage::DiskBatch batch, storage::Disk::Sync sync, const Lifetime& lifetime,
             Task done) const;

  // A synced write of a replica's votes or log, which counts in the history of the disk.
  void WriteLog(storage::DiskBatch batch, const Lifetime& lifetime, Task done) const;

  // Stops the node, because what it stored for `group` is damaged.
  void FailStorage(GroupId group, const absl::Status& cause) const;

  const NodeContext& node;
  const uint32_t loop_index;
  Loop& loop;
  Messenger messenger;
  std::mt19937_64 random;
  catalog::Catalog catalog;
  Index catalog_applied;
  Standing standing;
  // See Gateway::SetOverflowingVhosts().
  absl::btree_set<std::string> overflowing_vhosts;
  // The groups hosted on this loop. Each enters and removes itself.
  absl::btree_map<GroupId, Group*> groups;
  // What they have applied since the CheckpointPacer last heard of them.
  uint64_t unreported_bytes = 0;
  uint64_t checkpoint_round = 0;
  // Of its shards, while they led.
  queue::ShardActivity activity;
  // The next snapshot chunk may be asked for then.
  Instant snapshot_allowed_at;
  // Until then no moving queue is frozen, since a backup needs a moment without any.
  Instant freezes_resume_at;
};

// Says what an operator should do about `cause`.
absl::Status DamageStatus(GroupId group, const absl::Status& cause);

void LogDivergence(GroupId group, Index index);

}  // namespace quorate::cluster
