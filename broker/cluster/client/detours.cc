#include "broker/cluster/client/detours.h"

#include <algorithm>
#include <memory>

namespace quorate::cluster {
namespace {

// Later ones wait for a tick, in case the freeze lasts.
constexpr int kPromptBarriers = 16;

proto::ShardCommand BarrierCommand() {
  proto::ShardCommand command;
  command.mutable_barrier();
  return command;
}

}  // namespace

QueueRef Detours::Locate(QueueRef queue) const {
  const auto first = moved_.find(queue);
  if (first == moved_.end()) return queue;
  for (auto next = first; next != moved_.end(); next = moved_.find(queue)) queue = next->second;
  return first->second = queue;
}

void Detours::Park(QueueRef queue, Parked send) {
  freezes_.at(queue).parked.emplace_back(shared_.commit, std::move(send));
}

// The destination may deliver before this loop has heard that the queue has arrived.
void Detours::AddConsumer(QueueRef queue, ConsumerId id, Consumer* consumer) {
  consumers_[id] = {queue, consumer};
  shards_.Of(queue.shard).AddConsumer(id, consumer);
  if (IsFrozen(queue)) shards_.Of(freezes_.at(queue).move.to.shard).AddConsumer(id, consumer);
}

void Detours::RemoveConsumer(ConsumerId id) {
  const auto entry = consumers_.extract(id);
  if (!entry) return;
  const QueueRef queue = entry.mapped().queue;
  if (ShardClient* client = shards_.Find(queue.shard)) client->RemoveConsumer(id);
  if (IsFrozen(queue)) shards_.Of(freezes_.at(queue).move.to.shard).RemoveConsumer(id);
}

void Detours::AwaitShard(GroupId shard, Task done) {
  struct Countdown {
    size_t left = 0;
    Task done;
  };
  const auto countdown = std::make_shared<Countdown>(Countdown{.done = std::move(done)});
  const auto make_barrier = [&countdown] {
    ++countdown->left;
    return [countdown](ShardClient& client, QueueId /*queue*/) {
      client.Call(BarrierCommand(), [countdown](const proto::ShardReply& /*reply*/) {
        if (--countdown->left == 0) countdown->done();
      });
    };
  };
  make_barrier()(shards_.Of(shard), QueueId());
  for (const auto& [queue, freeze] : freezes_) {
    if (queue.shard == shard && !freeze.parked.empty()) Park(queue, make_barrier());
  }
  for (const auto& [number, settling] : settling_) {
    if (settling.from == shard) make_barrier()(shards_.Of(settling.to), QueueId());
  }
}

void Detours::FollowCatalog() {
  const catalog::Topology& topology = context_.catalog.topology();
  for (auto next = freezes_.begin(); next != freezes_.end();) {
    const QueueRef queue = next->first;
    const catalog::Queue* listed = topology.FindQueue(queue);
    const catalog::Move move =
        listed != nullptr ? listed->move().value_or(catalog::Move()) : catalog::Move();
    if (move.frozen && move.to == next->second.move.to) {
      // If it was thawed meanwhile, this sender has still sent nothing.
      next->second.move = move;
    } else {
      EndFreeze(queue, std::move(freezes_.extract(next).mapped()));
    }
    next = freezes_.upper_bound(queue);
  }
  for (const QueueRef queue : topology.FrozenQueues()) {
    if (!IsFrozen(queue))
      BeginFreeze(queue, topology.FindQueue(queue)->move().value_or(catalog::Move()));
  }
}

void Detours::BeginFreeze(QueueRef queue, const catalog::Move& move) {
  Freeze& freeze = freezes_[queue] = {.number = ++last_freeze_, .move = move};
  for (const auto& [id, each] : consumers_) {
    if (each.queue == queue) shards_.Of(move.to.shard).AddConsumer(id, each.consumer);
  }
  const ShardClient* source = shards_.Find(queue.shard);
  freeze.is_released = source == nullptr || !source->IsBusy();
  if (freeze.is_released) SendRelease(queue, freeze);
  if (source != nullptr) SendBarrier(queue, freeze);
}

// Each batch also tells the source which events this sender has seen. The source keeps the queue
// until those include its last deliveries.
void Detours::SendBarrier(QueueRef queue, Freeze& freeze) {
  freeze.awaits_barrier = true;
  ++freeze.barriers;
  shards_.Of(queue.shard)
      .Call(BarrierCommand(),
            [this, queue, number = freeze.number](const proto::ShardReply& /*reply*/) {
              const auto found = freezes_.find(queue);
              if (found == freezes_.end() || found->second.number != number) return;
              Freeze& same = found->second;
              same.awaits_barrier = false;
              if (!std::exchange(same.is_released, true)) SendRelease(queue, same);
              if (same.barriers < kPromptBarriers) SendBarrier(queue, same);
            });
}

void Detours::SendRelease(QueueRef queue, const Freeze& freeze) {
  PeerMessage message = PeerMessage::ForGroup(queue.shard);
  proto::Released& released = *message.envelope.mutable_released();
  SetSender(released, context_.sender());
  released.set_loops(context_.node.loops.size());
  *released.mutable_to() = catalog::ToProto(freeze.move.to);
  released.set_freeze(freeze.move.freezes);
  context_.messenger.Send(shared_.leaders.Of(context_.roster(), queue.shard), std::move(message));
}

void Detours::Tick() {
  for (auto& [queue, freeze] : freezes_) {
    if (freeze.is_released) SendRelease(queue, freeze);
    if (freeze.barriers > 0 && !freeze.awaits_barrier) SendBarrier(queue, freeze);
  }
}

// A queue that has been deleted is at neither end, and either may have been the one to tell its
// consumers.
void Detours::EndFreeze(QueueRef queue, Freeze freeze) {
  const auto is_at = [this](QueueRef place) {
    const catalog::Queue* listed = context_.catalog.topology().FindQueue(place);
    return listed != nullptr && !listed->hidden();
  };
  const QueueRef to = freeze.move.to;
  const QueueRef home = is_at(to) ? to : queue;
  std::vector<ConsumerId> consumers;
  for (auto& [id, each] : consumers_) {
    if (each.queue != queue) continue;
    each.queue = home;
    consumers.push_back(id);
    shards_.Of(home == to ? queue.shard : to.shard).RemoveConsumer(id);
  }
  ShardClient& client = shards_.Of(home.shard);
  for (auto& [commit, send] : freeze.parked) {
    shared_.commit = commit;
    send(client, home.id);
  }
  shared_.commit = 0;
  if (!is_at(home)) client.CancelAfterReplies(std::move(consumers));
  if (home == queue) return;
  NoteMoved(queue, to);
  if (freeze.parked.empty()) return;
  settling_[++last_settling_] = {queue.shard, to.shard};
  client.Call(BarrierCommand(),
              [this, number = last_settling_](const proto::ShardReply& /*reply*/) {
                settling_.erase(number);
              });
}

void Detours::NoteMoved(QueueRef from, QueueRef to) {
  moved_[from] = to;
  if (moved_.size() < tidy_at_) return;
  for (const auto& [first, later] : moved_) Locate(first);
  absl::erase_if(moved_, [this](const auto& entry) {
    return context_.catalog.topology().FindQueue(entry.second) == nullptr;
  });
  tidy_at_ = 2 * moved_.size();
}

}  // namespace quorate::cluster
