#include "broker/cluster/shard/mover.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/roster/roster.h"
#include "broker/queue/shard/queue.h"

namespace quorate::cluster {
namespace {

using MoveQueue = proto::TopologyCommand::MoveQueue;

// It doubles with each failure.
constexpr Duration kFirstSetback{1000};
constexpr int kMostDoublings = 9;

// A copy would only give it more to catch up with.
bool HasLaggard(const LoopContext& context, const proto::Placement& shard) {
  return std::ranges::any_of(shard.holders(), [&](uint64_t holder) {
    const auto peer = context.messenger.peers().find(MemberId(holder));
    return peer != context.messenger.peers().end() && peer->second.reachable &&
           !peer->second.may_lead;
  });
}

}  // namespace

void Mover::Restart() {
  lifetime_.Reset();
  attempt_.reset();
  endings_.clear();
  setbacks_.clear();
  changes_under_way_ = 0;
  moving_as_ = context_.standing.incarnation;
}

void Mover::OnApplied() {
  if (attempt_ != nullptr || !endings_.empty()) advance_.Schedule();
}

void Mover::Handle(const proto::Envelope& envelope) {
  if (attempt_ == nullptr) return;
  if (envelope.has_released()) attempt_->HandleReleased(envelope.released());
  if (envelope.has_group_report()) attempt_->HandleReport(envelope.group_report());
  advance_.Schedule();
}

void Mover::Tick() {
  if (moving_as_ != context_.standing.incarnation) Restart();
  Advance();
}

void Mover::Advance() {
  Group& group = *context_.groups.at(id_);
  if (!group.leading() || !group.HasAppliedOwnTerm() || shard_.stalled() || !gateway_.serving() ||
      moving_as_ != context_.standing.incarnation) {
    return;
  }
  if (attempt_ != nullptr) {
    if (!attempt_->has_ended()) attempt_->Advance(group);
    if (attempt_->has_ended()) {
      if (!attempt_->failure().empty()) NoteFailure(attempt_->queue(), attempt_->failure());
      attempt_.reset();
    }
  }
  const catalog::Topology& topology = context_.catalog.topology();
  const absl::btree_set<QueueRef>& frozen = topology.FrozenQueues();
  absl::erase_if(endings_, [&](const auto& ending) { return !frozen.contains(ending.first); });
  for (auto queue = frozen.lower_bound({id_}); queue != frozen.end() && queue->shard == id_;
       ++queue) {
    const catalog::Move move = topology.FindQueue(*queue)->move().value_or(catalog::Move());
    if (attempt_ == nullptr || !attempt_->Owns(*queue, move)) EndFreeze(group, *queue, move);
  }
  if (attempt_ == nullptr && endings_.empty() && changes_under_way_ == 0) TakeNextWish();
}

void Mover::EndFreeze(Group& group, QueueRef queue, const catalog::Move& move) {
  Ending& ending = endings_[queue];
  if (ending.move.to != move.to || ending.move.freezes != move.freezes) ending = {move};
  if (ending.is_decided) return;
  const queue::Queue* here = shard_.FindQueue(queue.id);
  if (here != nullptr && here->IsAt(proto::SavedTransit::DEPARTED)) {
    ending.is_decided = true;
    proto::ShardCommand command;
    command.mutable_arrive()->set_queue(move.to.id.value());
    gateway_.CallShard(move.to.shard, std::move(command),
                       lifetime_.Guard([this, queue, move](const proto::ShardReply& /*reply*/) {
                         Change(MoveQueue::FINISH, queue, move);
                       }));
    const catalog::Queue& listed = *context_.catalog.topology().FindQueue(queue);
    LogInfo("moving ", catalog::Resource::OfQueue(listed.vhost(), listed.name).ToText(), " from ",
            catalog::NameOf(id_), " to ", catalog::NameOf(move.to.shard));
  } else if (!ending.unsealed_at) {
    // Only a leader that still is one can commit this, and no seal of this freeze can follow it.
    ending.unsealed_at = group
                             .Propose(queue::BatchOf(
                                 HandoverCommand(proto::ShardCommand::Handover::UNSEAL, queue.id)))
                             .value_or(Index());
  } else if (group.applied() >= ending.unsealed_at) {
    ending.is_decided = true;
    Change(MoveQueue::THAW, queue, move);
  }
}

void Mover::TakeNextWish() {
  const catalog::Topology& topology = context_.catalog.topology();
  const absl::btree_set<QueueRef>& moving = topology.MovingQueues();
  absl::erase_if(setbacks_, [&](const auto& setback) { return !moving.contains(setback.first); });
  for (auto queue = moving.lower_bound({id_}); queue != moving.end() && queue->shard == id_;
       ++queue) {
    const catalog::Move move = topology.FindQueue(*queue)->move().value_or(catalog::Move());
    if (move.has_begun()) return Change(MoveQueue::ABANDON, *queue, move);
    const proto::Placement* target = catalog::FindPlacement(context_.roster(), move.to.shard);
    const auto setback = setbacks_.find(*queue);
    if (target == nullptr || !IsWorking(context_, gateway_.leaders(), *target) ||
        HasLaggard(context_, *target) || !shard_.Contains(queue->id) ||
        (setback != setbacks_.end() && context_.loop.Now() < setback->second.retries_at)) {
      continue;
    }
    if (!shard_.FitsParcel(queue->id)) return NoteFailure(*queue, kTooMuchForParcel);
    if (!HasRoom(context_, move.to.shard, shard_.FindQueue(queue->id)->StoredBytes()))
      return NoteFailure(*queue, kNoRoomForCopy);
    attempt_ = std::make_unique<MoveAttempt>(context_, gateway_, shard_, *queue, move.to.shard,
                                             [this] { advance_.Schedule(); });
    return;
  }
}

void Mover::NoteFailure(QueueRef queue, std::string_view why) {
  Setback& setback = setbacks_[queue];
  const Duration pause = kFirstSetback * (1 << std::min(setback.failures++, kMostDoublings));
  setback.retries_at = context_.loop.Now() + pause;
  if (const catalog::Queue* listed = context_.catalog.topology().FindQueue(queue)) {
    LogWarning(catalog::Resource::OfQueue(listed->vhost(), listed->name).ToText(),
               " cannot move now, because ", why, ". The next try is in ", pause.count() / 1000,
               " s");
  }
}

void Mover::Change(MoveQueue::Step step, QueueRef queue, const catalog::Move& move) {
  ++changes_under_way_;
  gateway_.ChangeTopology(catalog::MoveCommand(step, queue, move),
                          lifetime_.Guard([this](const proto::TopologyResult& /*result*/) {
                            --changes_under_way_;
                            advance_.Schedule();
                          }));
}

}  // namespace quorate::cluster
