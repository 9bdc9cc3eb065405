#include "broker/cluster/client/queue_maker.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {

bool IsWorking(const LoopContext& context, const Leaders& leaders, const proto::Placement& shard) {
  const auto reachable = std::ranges::count_if(shard.targets(), [&](uint64_t target) {
    return context.messenger.Reaches(MemberId(target));
  });
  return 2 * reachable > shard.targets_size() &&
         leaders.IsLed(GroupId(shard.group()), context.loop.Now());
}

void QueueMaker::Make(proto::QueueConfig config, uint32_t replicas, Callback done) {
  if (replicas != 0 && context_.roster().version() < catalog::kMovesVersion)
    replicas = catalog::kUsualReplicas;
  Place({std::move(config), replicas, std::move(done)});
}

// The emptiest shard, and among equals one that this node leads, since whoever declares a queue
// usually goes on to use it.
GroupId QueueMaker::Choose(uint32_t replicas) const {
  if (replicas == 0) return LocalShardOf(context_.sender());
  // Queues that are declared together are often bound together, and a body that goes to several
  // queues of one shard is replicated once. So a shard takes a few in a row.
  constexpr size_t kQueuesInARow = 4;
  const auto count_queues = [&](GroupId shard) {
    const auto coming = unanswered_.find(shard);
    return context_.catalog.topology().CountExpectedQueues(shard) +
           (coming != unanswered_.end() ? coming->second : 0);
  };
  absl::btree_map<uint64_t, size_t> queues_led;
  std::vector<const proto::Placement*> candidates;
  for (const proto::Placement& placement : context_.roster().placements()) {
    const GroupId group(placement.group());
    queues_led[placement.targets(0)] += count_queues(group);
    if (group != kCatalogGroup && catalog::ReplicasOf(placement) == replicas &&
        leaders_.IsLed(group, context_.loop.Now())) {
      candidates.push_back(&placement);
    }
  }
  const auto burden = [&](const proto::Placement* placement) {
    const GroupId group(placement->group());
    const size_t queues = count_queues(group);
    return std::tuple(!IsWorking(context_, leaders_, *placement), queues / kQueuesInARow,
                      queues % kQueuesInARow == 0, queues_led[placement->targets(0)],
                      MemberId(placement->targets(0)) != context_.node.self,
                      context_.node.LoopOf(group) != context_.loop_index);
  };
  return candidates.empty() ? GroupId()
                            : GroupId(std::ranges::min(candidates, {}, burden)->group());
}

void QueueMaker::Place(Order order) {
  const uint64_t number = ++last_order_;
  const GroupId shard = order.shard = Choose(order.replicas);
  if (shard) {
    ++unanswered_[shard];
    proto::ShardCommand command;
    *command.mutable_create_queue()->mutable_config() = order.config;
    shards_.Of(shard).Call(std::move(command),
                           [this, number, shard](const proto::ShardReply& reply) {
                             OnMade(number, {shard, QueueId(reply.queue())});
                           });
  }
  orders_[number] = std::move(order);
}

void QueueMaker::OnMade(uint64_t number, QueueRef made) {
  if (--unanswered_[made.shard] == 0) unanswered_.erase(made.shard);
  auto order = orders_.extract(number);
  if (!order) {
    proto::ShardCommand command;
    command.mutable_delete_queue()->set_queue(made.id.value());
    shards_.Of(made.shard).Call(std::move(command), nullptr);
  } else if (made.id || IsLocalShard(made.shard)) {
    order.mapped().done(made);
  } else {
    Place(std::move(order.mapped()));
  }
}

void QueueMaker::Tick() {
  if (orders_.empty() || !retries_.Beats(context_.loop.Now())) return;
  const auto works = [this](GroupId shard) {
    const proto::Placement* placement = catalog::FindPlacement(context_.roster(), shard);
    return placement != nullptr && IsWorking(context_, leaders_, *placement);
  };
  // For each number of replicas that is waited for.
  absl::btree_map<uint32_t, GroupId> best;
  std::vector<uint64_t> misplaced;
  for (const auto& [number, order] : orders_) {
    if (order.replicas == 0 || works(order.shard)) continue;
    const auto [known, is_new] = best.try_emplace(order.replicas);
    if (is_new) known->second = Choose(order.replicas);
    if (order.shard ? works(known->second) : static_cast<bool>(known->second))
      misplaced.push_back(number);
  }
  for (const uint64_t number : misplaced) Place(std::move(orders_.extract(number).mapped()));
  for (const auto& [replicas, shard] : best) {
    if (shard || replicas == catalog::kUsualReplicas) continue;
    PeerMessage message;
    message.envelope.set_shards_wanted(replicas);
    context_.messenger.Send(leaders_.Of(context_.roster(), kCatalogGroup), std::move(message));
  }
}

}  // namespace quorate::cluster
