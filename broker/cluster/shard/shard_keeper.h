#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/status/status.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/shard/shard_host.h"

namespace quorate::cluster {

// Keeps on one loop the shards that belong there: a replica of each that the roster places on this
// node, and the local shard of the current incarnation.
class ShardKeeper {
 public:
  ShardKeeper(LoopContext& context, LoopGateway& gateway) : context_(context), gateway_(gateway) {}

  // Starts the replicas that the disk has, whatever the roster says: it may be out of date.
  absl::Status Open(const storage::DiskView& view);
  void Tick();
  void OnStandingChanged();

  // Null if it is not here.
  const queue::Shard* Find(GroupId id) const;
  // Whether every shard that the roster places here has a replica that has caught up.
  bool IsCaughtUp() const;
  std::vector<ReplicaDigest> Digests() const;

 private:
  bool IsPlacedHere(const proto::Placement* placement) const;
  void FollowRoster();
  void RebuildOutvoted();
  absl::Status Host(GroupId id, absl::StatusOr<StoredReplica> stored);
  void Create(const proto::Placement& placement);
  void Load(GroupId id);
  void Discard(GroupId id);
  bool IsFounderOfSuccessor(const proto::Placement& placement) const;
  void Bequeath(const proto::Placement& successor);

  LoopContext& context_;
  LoopGateway& gateway_;
  absl::btree_map<GroupId, std::unique_ptr<ShardHost>> shards_;
  // Shards whose data is being made or erased.
  absl::btree_set<GroupId> changing_;
  // The successors that this loop has founded, or is founding, since the node started.
  absl::btree_set<GroupId> bequeathed_;
  GroupId local_;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
