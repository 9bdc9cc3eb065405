// How a TopologyState follows a queue from one shard to another. docs/architecture.md has the
// steps.

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "broker/catalog/topology/topology_records.h"
#include "broker/catalog/topology/topology_state.h"

namespace quorate::catalog {

using MoveQueue = proto::TopologyCommand::MoveQueue;

size_t TopologyState::CountWishes(GroupId shard) const {
  const auto found = wishes_.find(shard);
  return found == wishes_.end() ? 0 : found->second;
}

const QueueNode* TopologyState::FindMovingTo(QueueRef destination) const {
  const auto found = moving_to_.find(destination);
  return found == moving_to_.end() ? nullptr : found->second;
}

bool TopologyState::IsNextStep(const MoveQueue& command) const {
  const QueueNode* queue = FindQueue(FromProto(command.queue()));
  const QueueRef to = FromProto(command.to());
  if (queue == nullptr || queue->hidden() || IsLocalShard(queue->ref.shard) || !to.shard ||
      IsLocalShard(to.shard)) {
    return false;
  }
  const Move move = queue->move().value_or(Move{{queue->ref.shard}});
  const bool is_this_move = move.has_begun() && move.to == to;
  const bool is_this_freeze = is_this_move && move.frozen && move.freezes == command.freeze();
  switch (command.step()) {
    case MoveQueue::WISH:
      return !move.has_begun() && move.to.shard != to.shard;
    case MoveQueue::BEGIN:
      return queue->move() && !move.has_begun() && move.to.shard == to.shard &&
             IsFreeAddress(command.to());
    case MoveQueue::FREEZE:
      return is_this_move && !move.frozen && move.freezes + 1 == command.freeze();
    case MoveQueue::THAW:
    case MoveQueue::FINISH:
      return is_this_freeze;
    case MoveQueue::ABANDON:
      return is_this_move && !move.frozen;
    default:
      return false;
  }
}

void TopologyState::TakeStep(const MoveQueue& command) {
  QueueNode& queue = *FindQueue(FromProto(command.queue()));
  const QueueRef to = FromProto(command.to());
  switch (command.step()) {
    case MoveQueue::BEGIN: {
      proto::QueueDefinition destination;
      *destination.mutable_address() = command.to();
      AddQueue(destination);
      return SetMove(queue, Move{to});
    }
    case MoveQueue::FREEZE:
    case MoveQueue::THAW:
      return SetMove(queue, Move{to, command.step() == MoveQueue::FREEZE, command.freeze()});
    case MoveQueue::FINISH:
      return FinishMove(queue);
    default:
      SetMove(queue, to.shard == queue.ref.shard ? std::nullopt : std::optional(Move{{to.shard}}));
  }
}

bool TopologyState::AddMove(const proto::QueueDefinition& definition) {
  QueueNode& queue = *FindQueue(FromProto(definition.address()));
  const proto::QueueMove& saved = definition.move();
  const Move move{FromProto(saved.to()), saved.frozen(), saved.freezes()};
  if (queue.hidden() || (move.has_begun() ? !doomed_.contains(move.to) : move.frozen)) return false;
  SetMove(queue, move);
  return true;
}

void TopologyState::SetMove(QueueNode& queue, std::optional<Move> move) {
  Untrack(queue.host_node(), RecordOf(queue));
  QueueTraits traits = *queue.traits;
  const std::optional<Move> before = std::exchange(traits.move, move);
  SetTraits(queue, std::move(traits));
  if (before) {
    moving_.erase(queue.ref);
    frozen_.erase(queue.ref);
    if (before->has_begun()) {
      moving_to_.erase(before->to);
      doomed_.insert(before->to);
    } else if (--wishes_[before->to.shard] == 0) {
      wishes_.erase(before->to.shard);
    }
  }
  if (move) {
    moving_.insert(queue.ref);
    if (move->frozen) frozen_.insert(queue.ref);
    if (move->has_begun()) {
      moving_to_[move->to] = &queue;
      doomed_.erase(move->to);
    } else {
      ++wishes_[move->to.shard];
    }
  }
  Track(queue.host_node(), RecordOf(queue));
}

void TopologyState::SetAddress(QueueNode& queue, QueueRef ref) {
  QueueTraits traits = *queue.traits;
  traits.origin = queue.origin();
  SetTraits(queue, std::move(traits));
  if (queue.owner()) owned_.erase(&queue);
  queue.ref = ref;
  if (queue.owner()) owned_.insert(&queue);
}

void TopologyState::FinishMove(QueueNode& queue) {
  QueueNode& shell = *FindQueue(queue.move().value_or(Move()).to);
  SetMove(queue, std::nullopt);
  doomed_.erase(shell.ref);
  doomed_.insert(queue.ref);
  for (QueueNode* each : {&queue, &shell}) Untrack(each->host_node(), RecordOf(*each));
  std::swap(shards_.at(queue.ref.shard).at(queue.ref.id),
            shards_.at(shell.ref.shard).at(shell.ref.id));
  const QueueRef source = queue.ref;
  SetAddress(queue, shell.ref);
  SetAddress(shell, source);
  for (QueueNode* each : {&queue, &shell}) Track(each->host_node(), RecordOf(*each));
  // Its new leader has yet to compare it with the policies.
  queue.changed_at = ++policy_changes_;
}

void TopologyState::RenameShard(GroupId from, GroupId to) {
  const auto rename = [&](QueueRef ref) {
    return QueueRef{ref.shard == from ? to : ref.shard, ref.id};
  };
  std::vector<std::pair<QueueNode*, Move>> moves;
  for (const QueueRef ref : absl::btree_set<QueueRef>(moving_)) {
    QueueNode& queue = *FindQueue(ref);
    const Move move = queue.move().value_or(Move());
    if (ref.shard != from && move.to.shard != from) continue;
    moves.push_back({&queue, {rename(move.to), move.frozen, move.freezes}});
    SetMove(queue, std::nullopt);
  }
  if (auto shard = shards_.extract(from)) {
    for (const auto& [id, queue] : shard.mapped()) {
      Untrack(queue->host_node(), RecordOf(*queue));
      if (doomed_.erase(queue->ref) > 0) doomed_.insert(rename(queue->ref));
      SetAddress(*queue, rename(queue->ref));
      Track(queue->host_node(), RecordOf(*queue));
      if (ExchangeNode* exchange = FindDelayedExchange(*queue)) {
        Untrack(exchange->host, RecordOf(*exchange));
        exchange->delayed_queue = queue->ref;
        Track(exchange->host, RecordOf(*exchange));
      }
    }
    shards_[to] = std::move(shard.mapped());
  }
  for (const auto& [queue, move] : moves) SetMove(*queue, move);
}

}  // namespace quorate::catalog
