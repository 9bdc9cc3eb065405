#include "broker/cluster/shard/succession.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/stored_state.h"
#include "broker/queue/model/batch.h"
#include "broker/queue/shard/queue.h"
#include "broker/queue/shard/shard.h"
#include "storage/checkpoint.h"
#include "storage/group_log.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

constexpr uint64_t kLeastRoomToGoOn = 64 << 20;
constexpr Duration kRoomCheckPeriod{1000};

// The steps of FoundSuccessor(). Each reads off the loop, and then writes.
class Succession : public std::enable_shared_from_this<Succession> {
 public:
  Succession(const LoopContext& context, const Lifetime& lifetime,
             const proto::Placement& successor)
      : context_(context),
        lifetime_(lifetime),
        from_(successor.predecessor()),
        to_(successor.group()) {}

  // The empty write lets the view show all that the predecessor had queued.
  void Start() { Write({}, &Succession::Sweep); }

 private:
  void Write(storage::DiskBatch batch, void (Succession::*next)()) {
    context_.Write(std::move(batch), storage::Disk::Sync::kYes, lifetime_,
                   [self = shared_from_this(), next] {
                     if (next != nullptr) (*self.*next)();
                   });
  }

  // An earlier try may have left segments. After a whole one, a stale roster may have brought the
  // predecessor back, empty.
  void Sweep() {
    context_.Read(
        lifetime_,
        [from = from_, to = to_](const storage::DiskView& view) {
          const bool is_done = HasBeenFounded(view, to);
          storage::DiskBatch strays;
          is_done ? EraseGroup(view, from, strays) : storage::EraseSegments(view, to, strays);
          return std::pair(is_done, std::move(strays));
        },
        [self = shared_from_this()](std::pair<bool, storage::DiskBatch> swept) {
          self->Write(std::move(swept.second), swept.first ? nullptr : &Succession::CopySegments);
        });
  }

  void CopySegments() {
    // An alarm would block the publishers of the sound shards too.
    if (context_.node.disk_room < kLeastRoomToGoOn) {
      if (!std::exchange(has_lacked_room_, true))
        LogWarning("rebuilding ", catalog::NameOf(from_),
                   " waits for more free disk, since it copies that shard");
      return context_.loop.PostAfter(
          kRoomCheckPeriod, lifetime_.Guard([self = shared_from_this()] { self->CopySegments(); }));
    }
    context_.Read(
        lifetime_,
        [from = from_, to = to_, place = place_,
         bytes = context_.node.options.checkpoint_bytes](const storage::DiskView& view) mutable {
          storage::DiskBatch batch = storage::CopySegments(view, from, to, bytes, place);
          return std::pair(std::move(batch), std::move(place));
        },
        [self = shared_from_this()](std::pair<storage::DiskBatch, storage::CopyPlace> step) {
          self->place_ = std::move(step.second);
          const bool has_more = !step.first.changes.empty();
          self->Write(std::move(step.first),
                      has_more ? &Succession::CopySegments : &Succession::CopyState);
        });
  }

  void CopyState() {
    context_.Read(
        lifetime_,
        [from = from_](const storage::DiskView& view) {
          storage::DiskBatch erasure;
          EraseGroup(view, from, erasure);
          return std::pair(LoadReplica(view, from), std::move(erasure));
        },
        [self = shared_from_this()](
            std::pair<absl::StatusOr<StoredReplica>, storage::DiskBatch> read) {
          const absl::Status status = read.first.ok()
                                          ? self->AddState(*std::move(read.first), read.second)
                                          : read.first.status();
          if (!status.ok()) return self->context_.FailStorage(self->from_, status);
          self->Write(std::move(read.second), &Succession::Finish);
        });
  }

  // Every stored entry counts as committed, since any may have been confirmed. No other voter stays
  // in the log, or new replicas that replay it could take themselves for a majority.
  absl::Status AddState(StoredReplica stored, storage::DiskBatch& batch) const {
    storage::LoadedGroup& group = stored.group;
    const absl::StatusOr<queue::Shard> shard = queue::Shard::Load(group.records);
    if (!shard.ok()) return shard.status();
    const raft::Configuration alone{.voters = {context_.node.self}};
    const raft::Position applied{group.applied_term, group.raft.applied};
    std::vector<raft::Entry>& entries = group.raft.entries;
    for (raft::Entry& entry : entries) {
      if (entry.kind == raft::EntryKind::kConfiguration)
        entry.data = raft::EncodeConfiguration(alone);
    }
    const raft::Position last = entries.empty() ? applied : entries.back().position();
    const Term term = std::max(last.term, group.raft.hard_state.term) + 1;
    Index index = last.index;
    for (SharedBytes& data :
         RepairEntries(context_.catalog, to_, shard->next_queue_id(), /*is_successor=*/true)) {
      entries.push_back({term, ++index, raft::EntryKind::kCommand, WallTime(), std::move(data)});
    }
    storage::PutRecords(to_, std::move(group.records), batch);
    storage::PutEntries(to_, entries, batch);
    storage::PutCheckpoint(to_, {applied, alone, applied}, batch);
    storage::PutHardState(to_, {.term = term}, batch);
    PutClock(to_, stored.clock, batch);
    return absl::OkStatus();
  }

  void Finish() { LogInfo(catalog::NameOf(to_), " has taken over from ", catalog::NameOf(from_)); }

  const LoopContext& context_;
  const Lifetime& lifetime_;
  const GroupId from_;
  const GroupId to_;
  storage::CopyPlace place_;
  bool has_lacked_room_ = false;
};

}  // namespace

std::vector<SharedBytes> RepairEntries(const catalog::Catalog& catalog, GroupId shard,
                                       QueueId next_queue, bool is_successor) {
  const catalog::Topology& topology = catalog.topology();
  std::vector<SharedBytes> entries;
  proto::ShardCommand repair;
  repair.mutable_repair()->set_rebuilt_as(is_successor ? shard.value() : 0);
  for (const QueueRef ref : topology.QueuesOf(shard)) {
    const catalog::Queue& queue = *topology.FindQueue(ref);
    repair.mutable_repair()->add_listed(ref.id.value());
    if (topology.FrozenQueues().contains(ref) || queue.hidden())
      repair.mutable_repair()->add_moving(ref.id.value());
    if (ref.id < next_queue) continue;
    proto::ShardCommand command;
    command.mutable_create_queue()->set_queue(ref.id.value());
    *command.mutable_create_queue()->mutable_config() =
        queue::ForVersion(topology.ConfigOf(queue), catalog.roster().version());
    entries.push_back(queue::BatchOf(std::move(command)));
  }
  if (catalog.roster().version() >= catalog::kMovesVersion)
    entries.push_back(queue::BatchOf(std::move(repair)));
  return entries;
}

bool HasBeenFounded(const storage::DiskView& view, GroupId successor) {
  // One that cannot be read is reported when the replica is loaded.
  const absl::StatusOr<raft::HardState> votes = storage::ReadHardState(view, successor);
  return !votes.ok() || static_cast<bool>(votes->term);
}

void FoundSuccessor(const LoopContext& context, const Lifetime& lifetime,
                    const proto::Placement& successor) {
  std::make_shared<Succession>(context, lifetime, successor)->Start();
}

}  // namespace quorate::cluster
