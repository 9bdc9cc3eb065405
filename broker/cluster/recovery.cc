#include "broker/cluster/recovery.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/log.h"
#include "broker/catalog/catalog.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/backup/stored_groups.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/stored_state.h"
#include "broker/cluster/shard/succession.h"
#include "broker/queue/model/batch.h"
#include "broker/queue/shard/queue.h"
#include "broker/queue/shard/shard.h"
#include "storage/backup.h"
#include "storage/checkpoint.h"
#include "storage/group_log.h"

namespace quorate::cluster {
namespace {

// Shards may have seen incarnations that this node's catalog had not.
constexpr uint64_t kIncarnationGap = uint64_t{1} << 20;

// Every stored entry counts as committed: any of them may have been confirmed. This returns the
// position of an entry that comes after them all, in a term of its own.
raft::Position NextPosition(const storage::LoadedGroup& stored) {
  const raft::Position last = stored.raft.entries.empty()
                                  ? raft::Position{stored.applied_term, stored.raft.applied}
                                  : stored.raft.entries.back().position();
  return {std::max(last.term, stored.raft.hard_state.term) + 1, last.index + 1};
}

void ResetVotes(GroupId group, Term term, storage::DiskBatch& batch) {
  storage::PutHardState(group, {.term = term}, batch);
  storage::PutVoteFloor(group, {}, batch);
}

proto::Roster RosterOfOne(const storage::DiskView& view, const proto::Roster& old,
                          const proto::Identity& identity) {
  proto::Roster roster;
  roster.set_revision(old.revision() + 1);
  roster.set_version(old.version());
  roster.set_last_incarnation(old.last_incarnation() + kIncarnationGap);
  proto::Member& member = *roster.add_members();
  member.mutable_profile()->set_id(identity.id());
  member.mutable_profile()->set_name(identity.name());
  member.mutable_profile()->set_supported_version(old.version());
  member.set_since(roster.revision());
  member.set_resigned(true);
  for (const proto::Placement& before : old.placements()) {
    proto::Placement& placement = *roster.add_placements();
    placement.set_group(before.group());
    placement.set_replicas(before.replicas());
    // The node then finishes that rebuild when it starts.
    if (before.predecessor() != 0 && !HasBeenFounded(view, GroupId(before.group())) &&
        storage::ReadCheckpoint(view, GroupId(before.predecessor())).ok()) {
      placement.set_predecessor(before.predecessor());
    }
    placement.add_founders(identity.id());
    placement.add_targets(identity.id());
    placement.add_holders(identity.id());
  }
  return roster;
}

// Appends to the shard's log a configuration of this node alone, and the queues that it may lack.
absl::Status RecoverShard(const storage::DiskView& view, const proto::Placement& placement,
                          const catalog::Catalog& catalog, Recovery& recovery) {
  const catalog::Topology& topology = catalog.topology();
  const GroupId id(placement.group());
  const absl::StatusOr<storage::LoadedGroup> stored = storage::LoadGroup(view, id);
  if (!stored.ok()) return stored.status();
  const absl::StatusOr<queue::Shard> shard = queue::Shard::Load(stored->records);
  if (!shard.ok()) return shard.status();
  if (!stored->has_checkpoint) PutNewGroup(placement, recovery.changes);

  const raft::Position first = NextPosition(*stored);
  const raft::Configuration alone{.voters = {MemberId(placement.targets(0))}};
  std::vector<raft::Entry> entries{
      {first.term, first.index, raft::EntryKind::kConfiguration, {}, EncodeConfiguration(alone)}};
  for (SharedBytes& data :
       RepairEntries(catalog, id, shard->next_queue_id(), /*is_successor=*/false)) {
    entries.push_back({first.term, first.index + entries.size(), raft::EntryKind::kCommand,
                       WallTime(), std::move(data)});
  }
  for (const QueueRef ref : topology.QueuesOf(id)) {
    const catalog::Queue& queue = *topology.FindQueue(ref);
    if (queue.hidden()) continue;
    if (first.index == Index(1)) {
      recovery.emptied_queues.push_back(queue.name);
    } else {
      ++recovery.kept_queues;
    }
  }
  storage::PutEntries(id, entries, recovery.changes);
  ResetVotes(id, first.term, recovery.changes);
  return absl::OkStatus();
}

// Applies the catalog's log here, so that the node never again sees the members that are gone.
absl::Status RecoverCatalog(const storage::DiskView& view, const proto::Identity& identity,
                            catalog::Catalog& catalog, Recovery& recovery) {
  const absl::StatusOr<storage::LoadedGroup> stored = storage::LoadGroup(view, kCatalogGroup);
  if (!stored.ok()) return stored.status();
  if (absl::Status loaded = catalog.Load(stored->records); !loaded.ok()) return loaded;
  for (const raft::Entry& entry : stored->raft.entries) {
    if (entry.kind != raft::EntryKind::kCommand) continue;
    catalog.Apply(entry.index, entry.data.view()).IgnoreError();
  }
  for (const proto::Member& member : catalog.roster().members()) {
    const std::string& name = member.profile().name();
    if (name != identity.name() && std::ranges::count(recovery.other_members, name) == 0) {
      recovery.other_members.push_back(name);
    }
  }

  // The cluster that the backup was taken of may still be running them.
  if (recovery.from_backup) catalog.PauseLinks();

  const raft::Position position = NextPosition(*stored);
  proto::CatalogEntry entry;
  *entry.mutable_roster() = RosterOfOne(view, catalog.roster(), identity);
  CHECK(catalog.Apply(position.index, entry.SerializeAsString()).ok());
  storage::EraseLog(view, kCatalogGroup, recovery.changes);
  storage::PutRecords(kCatalogGroup, catalog.TakeChanges(), recovery.changes);
  storage::PutCheckpoint(kCatalogGroup, {position, {.voters = {MemberId(identity.id())}}, position},
                         recovery.changes);
  ResetVotes(kCatalogGroup, position.term, recovery.changes);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Recovery> PlanRecovery(const storage::DiskView& view, uint64_t random) {
  const storage::BackupState backup = storage::ReadBackupState(view);
  if (backup == storage::BackupState::kUnfinished) {
    return absl::FailedPreconditionError(
        "the data directory is a backup that was never finished. Use another");
  }
  absl::StatusOr<proto::Identity> identity = ReadIdentity(view);
  if (!identity.ok()) return identity.status();
  if (identity->cluster() == 0) {
    return absl::FailedPreconditionError("the data directory has never belonged to a cluster");
  }
  Recovery recovery{.node_name = identity->name(),
                    .from_backup = backup == storage::BackupState::kWhole};
  recovery.from_cut = recovery.from_backup && storage::IsCut(view, identity->cluster());
  storage::EraseBackupState(recovery.changes);
  catalog::Catalog catalog;
  if (absl::Status done = RecoverCatalog(view, *identity, catalog, recovery); !done.ok()) {
    return DamageStatus(kCatalogGroup, done);
  }
  const proto::Roster& roster = catalog.roster();
  for (int i = 1; i < roster.placements_size(); ++i) {
    if (roster.placements(i).predecessor() != 0) {
      recovery.kept_queues += catalog.topology().CountQueues(GroupId(roster.placements(i).group()));
      continue;
    }
    const absl::Status done = RecoverShard(view, roster.placements(i), catalog, recovery);
    if (!done.ok()) return DamageStatus(GroupId(roster.placements(i).group()), done);
  }
  const uint64_t cluster = random | 1;
  for (const GroupId group : storage::ListGroups(view)) {
    if (recovery.from_cut && group != kCatalogGroup) {
      KeepForwardMarks(view, group, identity->cluster(), cluster, recovery.changes);
    }
    if (catalog::FindPlacement(roster, group) != nullptr ||
        std::ranges::count(roster.placements(), group.value(), &proto::Placement::predecessor) > 0)
      continue;
    // The catalog will give this id to a new shard.
    EraseGroup(view, group, recovery.changes);
    ResetVotes(group, Term(), recovery.changes);
  }
  identity->set_cluster(cluster);
  identity->set_since(roster.revision());
  *identity->mutable_founding() = roster;
  PutIdentity(*identity, recovery.changes);
  return recovery;
}

}  // namespace quorate::cluster
