#include "broker/cluster/shard/shard_keeper.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/stored_state.h"
#include "broker/cluster/replication/replica.h"
#include "broker/cluster/shard/succession.h"

namespace quorate::cluster {

using Sync = storage::Disk::Sync;

absl::Status ShardKeeper::Open(const storage::DiskView& view) {
  for (const GroupId id : storage::ListGroups(view)) {
    if (id == kCatalogGroup || context_.node.LoopOf(id) != context_.loop_index) continue;
    const absl::Status hosted = Host(id, LoadReplica(view, id));
    if (!hosted.ok()) return DamageStatus(id, hosted);
    if (absl::Status fit = shards_.at(id)->CheckVersion(); !fit.ok()) return fit;
  }
  return absl::OkStatus();
}

void ShardKeeper::Tick() {
  FollowRoster();
  for (const auto& [id, shard] : shards_) shard->Tick();
  RebuildOutvoted();
}

void ShardKeeper::OnStandingChanged() {
  const GroupId local = context_.standing.incarnation ? LocalShardOf(context_.sender()) : GroupId();
  if (local == local_) return;
  if (local_) Discard(local_);
  local_ = local;
  if (local_) shards_[local_] = ShardHost::Local(context_, gateway_, local_);
}

const queue::Shard* ShardKeeper::Find(GroupId id) const {
  const auto found = shards_.find(id);
  return found == shards_.end() ? nullptr : &found->second->shard();
}

bool ShardKeeper::IsCaughtUp() const {
  return std::ranges::all_of(context_.roster().placements(), [&](const proto::Placement& placed) {
    const auto shard = shards_.find(GroupId(placed.group()));
    return !IsPlacedHere(&placed) ||
           (shard != shards_.end() && shard->second->group().replica()->IsCaughtUp());
  });
}

std::vector<ReplicaDigest> ShardKeeper::Digests() const {
  std::vector<ReplicaDigest> digests;
  for (const auto& [id, shard] : shards_) {
    if (IsLocalShard(id)) continue;
    if (const std::optional<ReplicaDigest> digest = shard->Digest()) digests.push_back(*digest);
  }
  return digests;
}

bool ShardKeeper::IsPlacedHere(const proto::Placement* placement) const {
  if (placement == nullptr) return false;
  const GroupId id(placement->group());
  return id != kCatalogGroup && context_.node.LoopOf(id) == context_.loop_index &&
         catalog::Lists(placement->holders(), context_.node.self);
}

void ShardKeeper::FollowRoster() {
  for (const proto::Placement& placement : context_.roster().placements()) {
    const GroupId id(placement.group());
    if (IsFounderOfSuccessor(placement)) Bequeath(placement);
    if (IsPlacedHere(&placement) && !shards_.contains(id) && !changing_.contains(id)) {
      Create(placement);
    }
  }
  if (!context_.standing.has_had_lease) return;
  const auto unplaced = std::ranges::find_if(shards_, [&](const auto& shard) {
    return shard.first != local_ &&
           !IsPlacedHere(catalog::FindPlacement(context_.roster(), shard.first));
  });
  if (unplaced == shards_.end()) return;
  LogInfo("discarding the replica of ", catalog::NameOf(unplaced->first), ", which has moved");
  Discard(unplaced->first);
}

// The roster still places it here, so an empty replica takes its place and copies the leader's.
void ShardKeeper::RebuildOutvoted() {
  for (const auto& [id, shard] : shards_) {
    Replica* replica = shard->group().replica();
    if (replica == nullptr || !replica->is_outvoted()) continue;
    if (!replica->IsDispensable()) {
      replica->HandOver();
      continue;
    }
    LogError("rebuilding the replica of ", catalog::NameOf(id),
             ", whose state differs from that of a majority. This is a bug, or a fault of this "
             "machine: please report it");
    return Discard(id);
  }
}

absl::Status ShardKeeper::Host(GroupId id, absl::StatusOr<StoredReplica> stored) {
  if (!stored.ok()) return stored.status();
  absl::StatusOr<std::unique_ptr<ShardHost>> shard =
      ShardHost::Replicated(context_, gateway_, id, *std::move(stored));
  if (!shard.ok()) return shard.status();
  shards_[id] = *std::move(shard);
  return absl::OkStatus();
}

// It is loaded rather than made up, because an earlier replica may have left its votes.
void ShardKeeper::Create(const proto::Placement& placement) {
  const GroupId id(placement.group());
  changing_.insert(id);
  context_.Read(
      lifetime_,
      [placement, is_heir = IsFounderOfSuccessor(placement)](
          const storage::DiskView& view) -> std::optional<storage::DiskBatch> {
        const GroupId group(placement.group());
        if (is_heir && !HasBeenFounded(view, group)) return std::nullopt;
        storage::DiskBatch batch;
        if (!is_heir || !storage::ReadCheckpoint(view, group).ok()) PutNewGroup(placement, batch);
        return batch;
      },
      [this, id](std::optional<storage::DiskBatch> batch) {
        if (batch)
          return context_.Write(*std::move(batch), Sync::kNo, lifetime_, [this, id] { Load(id); });
        changing_.erase(id);
      });
}

void ShardKeeper::Load(GroupId id) {
  context_.Read(
      lifetime_, [id](const storage::DiskView& view) { return LoadReplica(view, id); },
      [this, id](absl::StatusOr<StoredReplica> stored) {
        changing_.erase(id);
        const absl::Status hosted = Host(id, std::move(stored));
        if (!hosted.ok()) context_.FailStorage(id, hosted);
      });
}

bool ShardKeeper::IsFounderOfSuccessor(const proto::Placement& placement) const {
  return placement.predecessor() != 0 && MemberId(placement.founders(0)) == context_.node.self;
}

// The predecessor's loop does it, because it must stop that replica first.
void ShardKeeper::Bequeath(const proto::Placement& successor) {
  const GroupId lost(successor.predecessor());
  if (context_.node.LoopOf(lost) != context_.loop_index || changing_.contains(lost) ||
      !bequeathed_.insert(GroupId(successor.group())).second) {
    return;
  }
  if (const auto shard = shards_.extract(lost)) shard.mapped()->group().replica()->Retire();
  FoundSuccessor(context_, lifetime_, successor);
}

void ShardKeeper::Discard(GroupId id) {
  storage::DiskBatch votes;
  if (Replica* replica = shards_.at(id)->group().replica()) votes = replica->Retire();
  shards_.erase(id);
  changing_.insert(id);
  // The empty write lets the view show all that the shard had queued.
  context_.Write({}, Sync::kNo, lifetime_, [this, id, votes = std::move(votes)]() mutable {
    context_.Read(
        lifetime_,
        [id, batch = std::move(votes)](const storage::DiskView& view) mutable {
          EraseGroup(view, id, batch);
          return std::move(batch);
        },
        [this, id](storage::DiskBatch batch) {
          context_.Write(std::move(batch), Sync::kNo, lifetime_,
                         [this, id] { changing_.erase(id); });
        });
  });
}

}  // namespace quorate::cluster
