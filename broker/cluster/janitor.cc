#include "broker/cluster/janitor.h"

#include <algorithm>
#include <utility>

#include "broker/catalog/roster.h"

namespace quorate::cluster {
namespace {

// Deleted in one entry.
constexpr size_t kMaxDoomed = 256;

proto::ShardCommand DeleteCommand(QueueId queue) {
  proto::ShardCommand command;
  command.mutable_delete_queue()->set_queue(queue.value());
  return command;
}

}  // namespace

void Janitor::OnApplied(Group& group) {
  const std::vector<QueueId> deleted = shard_.TakeDeletedQueues();
  if (group.leading()) deleted_.insert(deleted_.end(), deleted.begin(), deleted.end());
  if (!IsIdleLeader(group)) return;
  queue::BatchBuilder batch;
  AddTimers(group, batch);
  Propose(group, batch);
}

void Janitor::Tick(Group& group) {
  if (std::exchange(removing_as_, context_.standing.incarnation) != context_.standing.incarnation) {
    removals_under_way_ = 0;
  }
  // By now a client that deleted a queue has usually removed it from the catalog itself.
  for (const QueueId queue : std::exchange(deleted_, {})) RemoveFromCatalog({group.id(), queue});
  if (!IsIdleLeader(group)) return;
  queue::BatchBuilder batch;
  AddTimers(group, batch);
  AddEndedIncarnations(batch);
  for (const QueueRef doomed : context_.catalog.topology().DoomedQueues(group.id(), kMaxDoomed)) {
    if (shard_.Contains(doomed.id)) {
      batch.AddCommand(DeleteCommand(doomed.id));
    }
  }
  if (upkeep_.Beats(context_.loop.Now())) AddUpkeep(group, batch);
  Propose(group, batch);
}

void Janitor::OnLeadershipChanged() {
  proposed_ = Index();
  reconciled_revision_ = 0;
}

bool Janitor::IsIdleLeader(const Group& group) const {
  return group.leading() && group.applied() >= proposed_ && !shard_.stalled();
}

void Janitor::AddTimers(Group& group, queue::BatchBuilder& batch) const {
  const std::optional<WallTime> wakeup = shard_.NextWakeup();
  if (!wakeup || *wakeup > group.Now() || !group.HasAppliedOwnTerm()) return;
  proto::ShardCommand command;
  command.mutable_tick();
  batch.AddCommand(std::move(command));
}

void Janitor::AddEndedIncarnations(queue::BatchBuilder& batch) const {
  const proto::Roster& roster = context_.roster();
  if (std::ranges::none_of(shard_.Streams(), [&](StreamId stream) {
        return catalog::HasEnded(roster, stream.incarnation);
      })) {
    return;
  }
  proto::ShardCommand command;
  proto::ShardCommand::EndIncarnations& ended = *command.mutable_end_incarnations();
  ended.set_through(roster.last_incarnation());
  for (const proto::Member& member : roster.members()) {
    if (member.incarnation() != 0) ended.add_live(member.incarnation());
  }
  batch.AddCommand(std::move(command));
}

void Janitor::AddUpkeep(const Group& group, queue::BatchBuilder& batch) {
  if (context_.roster().version() > shard_.version()) {
    proto::ShardCommand command;
    command.mutable_set_version()->set_version(context_.roster().version());
    batch.AddCommand(std::move(command));
  }
  if (removals_under_way_ == 0 &&
      (reconciled_revision_ != context_.roster().revision() ||
       context_.catalog.topology().CountQueues(group.id()) != shard_.queue_count())) {
    Reconcile(group.id(), batch);
  }
  const queue::Verification& last = shard_.verification();
  if (!IsLocalShard(group.id()) && verifying_.Beats(context_.loop.Now()) &&
      group.applied() > last.index) {
    proto::ShardCommand command;
    command.mutable_verify()->set_index(last.index.value());
    command.mutable_verify()->set_hash(last.hash);
    batch.AddCommand(std::move(command));
  }
}

void Janitor::Reconcile(GroupId id, queue::BatchBuilder& batch) {
  const catalog::Topology& topology = context_.catalog.topology();
  bool is_clean = true;
  // The catalog refuses an ended incarnation, so a queue that one made and did not list never will
  // be listed.
  for (const queue::QueueOrigin& queue : shard_.Queues()) {
    if (queue.creator && topology.FindQueue({id, queue.id}) == nullptr &&
        catalog::HasEnded(context_.roster(), queue.creator)) {
      batch.AddCommand(DeleteCommand(queue.id));
      is_clean = false;
    }
  }
  for (const QueueRef listed : topology.QueuesOf(id)) {
    if (listed.id < shard_.next_queue_id() && !shard_.Contains(listed.id)) {
      RemoveFromCatalog(listed);
      is_clean = false;
    }
  }
  reconciled_revision_ = is_clean ? context_.roster().revision() : 0;
}

void Janitor::RemoveFromCatalog(QueueRef queue) {
  if (!removing_as_ || context_.catalog.topology().FindQueue(queue) == nullptr) return;
  proto::TopologyCommand command;
  *command.mutable_remove_queue() = catalog::ToProto(queue);
  ++removals_under_way_;
  gateway_.ChangeTopology(
      std::move(command),
      removals_.Guard([this](const proto::TopologyResult& /*result*/) { --removals_under_way_; }));
}

void Janitor::Propose(Group& group, queue::BatchBuilder& batch) {
  if (!batch.empty()) proposed_ = group.Propose(batch.Finish({})).value_or(Index());
}

}  // namespace quorate::cluster
