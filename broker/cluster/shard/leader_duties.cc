#include "broker/cluster/shard/leader_duties.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "base/work.h"
#include "broker/catalog/roster/roster.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/context/options.h"
#include "broker/queue/model/batch.h"
#include "broker/queue/shard/queue.h"

namespace quorate::cluster {
namespace {

// A few milliseconds of work.
constexpr size_t kQueuesPerStep = 1024;
constexpr size_t kArgumentBytesPerQueue = 256;

}  // namespace

uint64_t NewEra(LoopContext& context) {
  return context.roster().version() >= catalog::kLinksVersion ? context.random() : 0;
}

proto::ShardCommand EndIncarnationsCommand(const proto::Roster& roster) {
  proto::ShardCommand command;
  proto::ShardCommand::EndIncarnations& ended = *command.mutable_end_incarnations();
  ended.set_through(roster.last_incarnation());
  for (const proto::Member& member : roster.members()) {
    if (member.incarnation() != 0) ended.add_live(member.incarnation());
  }
  return command;
}

void Configurer::FollowPolicies(Group& group) {
  const catalog::Topology& topology = context_.catalog.topology();
  const std::pair policies(topology.policy_revision(), context_.roster().version());
  // Without a lease the catalog may be stale, and a limit that has been lifted drops messages.
  if (policies_ == policies || !gateway_.serving()) return;
  const bool checks_all = !policies_ || policies_->second != policies.second;
  if (checks_all) {
    // The shard's list, which also has those that are still being declared.
    for (const queue::QueueOrigin& queue : shard_.Queues()) unchecked_.push_back(queue.id);
  } else {
    for (const QueueId queue : topology.QueuesChangedSince(policies_->first, group.id())) {
      unchecked_.push_back(queue);
    }
    // All are checked in this step, and after a restart each can be listed several times.
    const absl::btree_set<QueueId> distinct(unchecked_.begin(), unchecked_.end());
    unchecked_.clear();
    for (const QueueId queue : distinct) unchecked_.push_back(queue);
  }
  policies_ = policies;
  // A new leader or version seldom makes a difference, and clients are waiting for it.
  for (size_t left = unchecked_.size(); left > 0;) {
    left -= Check(group, std::min(left, kQueuesPerStep));
    if (checks_all) break;
  }
}

// A command that was on its way during a comparison can have undone it.
void Configurer::OnApplied(const Group& group) {
  for (const QueueId queue : shard_.TakeConfiguredQueues()) {
    if (group.leading()) unchecked_.push_back(queue);
  }
}

void Configurer::Tick(Group& group) {
  // Behind a fence it could propose nothing, and the batches that wait there would come first.
  if (!group.leading() || group.is_fenced()) return;
  FollowPolicies(group);
  if (!unchecked_.empty() && gateway_.serving()) {
    Check(group, std::min(unchecked_.size(), kQueuesPerStep));
  }
}

void Configurer::OnLeadershipChanged() {
  policies_.reset();
  unchecked_.clear();
}

size_t Configurer::Check(Group& group, size_t count) {
  const catalog::Topology& topology = context_.catalog.topology();
  queue::BatchBuilder batch;
  std::vector<QueueId> differing;
  size_t work = 0;
  size_t checked = 0;
  for (; checked < count && work < kQueuesPerStep; ++checked) {
    const QueueId id = unchecked_.front();
    unchecked_.pop_front();
    const catalog::Queue* listed = topology.FindQueue({group.id(), id});
    if (listed == nullptr) {
      // It is still being declared.
      if (shard_.Contains(id)) unchecked_.push_back(id);
      continue;
    }
    if (listed->hidden()) continue;
    work += 1 + (listed->arguments().size() / kArgumentBytesPerQueue);
    ChargeWork(std::chrono::microseconds(3));
    proto::QueueConfig config =
        queue::ForVersion(topology.ConfigOf(*listed), context_.roster().version());
    if (!shard_.WouldReconfigure(id, config)) continue;
    proto::ShardCommand command;
    command.mutable_configure_queue()->set_queue(id.value());
    *command.mutable_configure_queue()->mutable_config() = std::move(config);
    batch.AddCommand(std::move(command));
    differing.push_back(id);
  }
  if (!batch.empty() && !group.Propose(batch.Finish({}))) {
    for (const QueueId id : differing) unchecked_.push_back(id);
  }
  if (unchecked_.empty()) unchecked_.clear();
  return checked;
}

namespace {

// Deleted in one entry.
constexpr size_t kMaxDoomed = 256;

proto::ShardCommand DeleteCommand(QueueId queue) {
  proto::ShardCommand command;
  command.mutable_delete_queue()->set_queue(queue.value());
  return command;
}

}  // namespace

void ShardMaintenance::OnApplied(Group& group) {
  const std::vector<QueueId> deleted = shard_.TakeDeletedQueues();
  if (group.leading()) deleted_.insert(deleted_.end(), deleted.begin(), deleted.end());
  if (!IsIdleLeader(group)) return;
  queue::BatchBuilder batch;
  AddTimers(group, batch);
  Propose(group, batch);
}

void ShardMaintenance::Tick(Group& group) {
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

void ShardMaintenance::OnLeadershipChanged() {
  proposed_ = Index();
  reconciled_revision_ = 0;
}

bool ShardMaintenance::IsIdleLeader(const Group& group) const {
  return group.leading() && group.applied() >= proposed_ && !shard_.stalled();
}

void ShardMaintenance::AddTimers(Group& group, queue::BatchBuilder& batch) const {
  const std::optional<WallTime> wakeup = shard_.NextWakeup();
  if (!wakeup || *wakeup > group.Now() || !group.HasAppliedOwnTerm()) return;
  proto::ShardCommand command;
  command.mutable_tick();
  batch.AddCommand(std::move(command));
}

void ShardMaintenance::AddEndedIncarnations(queue::BatchBuilder& batch) const {
  const proto::Roster& roster = context_.roster();
  if (std::ranges::none_of(shard_.Senders(), [&](SenderId sender) {
        return catalog::HasEnded(roster, sender.incarnation);
      })) {
    return;
  }
  batch.AddCommand(EndIncarnationsCommand(roster));
}

void ShardMaintenance::AddUpkeep(const Group& group, queue::BatchBuilder& batch) {
  if (context_.roster().version() > shard_.version()) {
    proto::ShardCommand command;
    command.mutable_set_version()->set_version(context_.roster().version());
    command.mutable_set_version()->set_era(NewEra(context_));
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

void ShardMaintenance::Reconcile(GroupId id, queue::BatchBuilder& batch) {
  // A catalog from before this shard was rebuilt has all its queues under the id of another.
  if (!IsLocalShard(id) && catalog::FindPlacement(context_.roster(), id) == nullptr) return;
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

void ShardMaintenance::RemoveFromCatalog(QueueRef queue) {
  if (!removing_as_ || context_.catalog.topology().FindQueue(queue) == nullptr) return;
  proto::TopologyCommand command;
  *command.mutable_remove_queue() = catalog::ToProto(queue);
  ++removals_under_way_;
  gateway_.ChangeTopology(
      std::move(command),
      removals_.Guard([this](const proto::TopologyResult& /*result*/) { --removals_under_way_; }));
}

void ShardMaintenance::Propose(Group& group, queue::BatchBuilder& batch) {
  if (!batch.empty()) proposed_ = group.Propose(batch.Finish({})).value_or(Index());
}

namespace {

// How far the times that users see may be from the wall clocks.
constexpr Duration kWallTolerance{250};

}  // namespace

void Timekeeper::Tick(Group& group) {
  NoticeFreeze();
  if (!group.leading()) return;
  const bool is_serving = gateway_.serving();
  if (!is_serving) has_paused_ = true;
  has_wall_moved_ =
      std::chrono::abs(context_.node.WallNow() - group.Now() - wall_offset_) > kWallTolerance;
  // A pause is excused back to the last entry, so that must be recent while timers wait.
  if (is_serving && shard_.NextWakeup() && group.keeps_own_time() &&
      (has_paused_ || has_wall_moved_ || ran_at_ - stamped_at_ >= kStampPeriod)) {
    SetClock(group);
  }
}

void Timekeeper::BeforeProposal(Group& group) {
  if (is_proposing_) return;
  NoticeFreeze();
  stamped_at_ = ran_at_;
  if (!group.keeps_own_time()) {
    if (has_paused_ && group.HasAppliedOwnTerm()) RenewQueues(group);
  } else if (has_paused_ || has_wall_moved_) {
    SetClock(group);
  }
}

void Timekeeper::NoticeFreeze() {
  const Instant now = context_.loop.Now();
  if (now - std::exchange(ran_at_, now) > kSilence) has_paused_ = true;
}

void Timekeeper::SetClock(Group& group) {
  const Duration wall_offset = context_.node.WallNow() - group.Now();
  proto::ShardCommand command;
  command.mutable_set_clock()->set_ends_pause(has_paused_);
  command.mutable_set_clock()->set_wall_offset_ms(wall_offset.count());
  if (has_paused_) command.mutable_set_clock()->set_era(NewEra(context_));
  is_proposing_ = true;
  if (group.Propose(queue::BatchOf(std::move(command)))) {
    has_paused_ = has_wall_moved_ = false;
    wall_offset_ = wall_offset;
    stamped_at_ = ran_at_;
  }
  is_proposing_ = false;
}

// Version 1 knows no pauses. An upgrade that stops every node must still cost no queue.
void Timekeeper::RenewQueues(Group& group) {
  queue::BatchBuilder batch;
  for (const queue::QueueOrigin& queue : shard_.Queues()) {
    if (!shard_.Config(queue.id)->has_expires_ms()) continue;
    proto::ShardCommand command;
    command.mutable_inspect_queue()->set_queue(queue.id.value());
    command.mutable_inspect_queue()->set_renew(true);
    batch.AddCommand(std::move(command));
  }
  is_proposing_ = true;
  has_paused_ = !batch.empty() && !group.Propose(batch.Finish({}));
  is_proposing_ = false;
}

}  // namespace quorate::cluster
