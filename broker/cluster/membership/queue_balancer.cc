#include "broker/cluster/membership/queue_balancer.h"

#include <algorithm>
#include <vector>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {
namespace {

constexpr size_t kQueuesSearchedPerTick = 2048;
constexpr size_t kMostWishesPerTick = 128;

// Moves begin when a member has had this much of the mean for so many reviews, and end at less.
constexpr double kUneven = 1.15;
constexpr int kUnevenReviews = 6;
constexpr double kEvenEnough = 1.08;
constexpr size_t kMostMovesPerReview = 8;
// Each second, on each member. Evening out less would gain nothing.
constexpr uint64_t kLeastWork = 200 * queue::kWorkPerMessage;

}  // namespace

void QueueBalancer::Tick() {
  if (std::exchange(wishing_as_, context_.standing.incarnation) != context_.standing.incarnation) {
    wishes_under_way_ = 0;
  }
  if (context_.roster().version() < catalog::kMovesVersion || !gateway_.serving()) return;
  if (wishes_under_way_ == 0) FindMisfits();
  if (reviews_.Beats(context_.loop.Now())) ReviewLoad();
}

void QueueBalancer::FindMisfits() {
  if (searched_through_ == QueueRef()) {
    if (searched_at_ == context_.catalog.last_change() || !searches_.Beats(context_.loop.Now()))
      return;
    searched_at_ = context_.catalog.last_change();
  }
  const catalog::Topology& topology = context_.catalog.topology();
  const uint32_t usual = topology.DefaultReplicas();
  const auto replicas_in = [&](GroupId shard) {
    const proto::Placement* placement = catalog::FindPlacement(context_.roster(), shard);
    return placement != nullptr ? catalog::ReplicasOf(*placement) : 0;
  };
  absl::btree_map<GroupId, size_t> wished;
  const std::vector<const catalog::Queue*> queues =
      topology.QueuesAfter(searched_through_, kQueuesSearchedPerTick);
  for (const catalog::Queue* queue : queues) {
    if (wishes_under_way_ == kMostWishesPerTick) return;
    searched_through_ = queue->ref;
    if (queue->hidden() || IsLocalShard(queue->ref.shard) ||
        (queue->move() && queue->move()->has_begun()))
      continue;
    const uint32_t replicas = queue->replicas() != 0 ? queue->replicas() : usual;
    if (replicas_in(queue->move() ? queue->move()->to.shard : queue->ref.shard) == replicas)
      continue;
    const GroupId target = replicas_in(queue->ref.shard) == replicas
                               ? queue->ref.shard
                               : ChooseTarget(replicas, wished);
    if (target) {
      ++wished[target];
      Wish(queue->ref, target);
    } else {
      searched_at_.reset();
    }
  }
  if (queues.size() < kQueuesSearchedPerTick) searched_through_ = {};
}

GroupId QueueBalancer::ChooseTarget(uint32_t replicas,
                                    const absl::btree_map<GroupId, size_t>& wished) {
  GroupId best;
  size_t fewest = SIZE_MAX;
  if (wanted_sizes_.contains(replicas)) return best;
  for (const proto::Placement& placement : context_.roster().placements()) {
    const GroupId shard(placement.group());
    if (shard == kCatalogGroup || catalog::ReplicasOf(placement) != replicas ||
        !IsWorking(context_, gateway_.leaders(), placement)) {
      continue;
    }
    const size_t queues = context_.catalog.topology().CountExpectedQueues(shard) +
                          (wished.contains(shard) ? wished.at(shard) : 0);
    if (queues >= fewest) continue;
    best = shard;
    fewest = queues;
  }
  if (!best) wanted_sizes_.insert(replicas);
  return best;
}

// Empty unless every shard has reported, and works.
catalog::Workloads QueueBalancer::TakeWorkloads() {
  const auto loads = std::exchange(loads_, {});
  catalog::Workloads work;
  for (const proto::Placement& placement : context_.roster().placements()) {
    const GroupId shard(placement.group());
    if (shard == kCatalogGroup) continue;
    const auto load = loads.find(shard);
    if (load == loads.end() || !IsWorking(context_, gateway_.leaders(), placement)) return {};
    catalog::ShardWork& its = work[shard] = {.total = load->second.work()};
    for (int i = 0; i < std::min(load->second.queues_size(), load->second.queue_work_size()); ++i) {
      const catalog::Queue* queue =
          context_.catalog.topology().FindQueue({shard, QueueId(load->second.queues(i))});
      if (queue == nullptr || queue->hidden() || queue->move()) continue;
      its.queues.emplace_back(queue->ref.id, load->second.queue_work(i));
    }
  }
  return work;
}

void QueueBalancer::ReviewLoad() {
  catalog::Workloads work = TakeWorkloads();
  const catalog::Topology& topology = context_.catalog.topology();
  const bool is_one_moving = std::ranges::any_of(topology.MovingQueues(), [&](QueueRef queue) {
    return topology.FindQueue(queue)->move().value_or(catalog::Move()).has_begun();
  });
  calm_reviews_ = is_one_moving ? 0 : calm_reviews_ + 1;
  // A report covers the period before the last review, when a queue may have been elsewhere.
  if (work.empty() || calm_reviews_ < 3) return;
  // Where each member has every replica, copying a backlog would cost more than it gains.
  if (std::cmp_less_equal(context_.roster().members_size(), catalog::kUsualReplicas)) return;
  uint64_t total = 0;
  for (const auto& [shard, its] : work) total += its.total;
  const uint64_t least = kLeastWork * context_.roster().members_size() *
                         context_.node.options.load_period.count() / 1000 / catalog::kUsualReplicas;
  const double imbalance = catalog::MeasureImbalance(context_.roster(), work);
  const bool is_uneven =
      total >= least && imbalance > (uneven_reviews_ >= kUnevenReviews ? kEvenEnough : kUneven);
  uneven_reviews_ = is_uneven ? std::min(uneven_reviews_ + 1, kUnevenReviews) : 0;
  if (uneven_reviews_ < kUnevenReviews) return;
  const std::vector<catalog::PlannedMove> moves =
      catalog::PlanByWork(context_.roster(), std::move(work), kEvenEnough, kMostMovesPerReview);
  if (moves.empty()) return;
  LogInfo("moving ", moves.size(), " queues, because a node has ",
          static_cast<int>(imbalance * 100), "% of the mean work");
  for (const catalog::PlannedMove& move : moves) Wish(move.queue, move.to);
  calm_reviews_ = 0;
}

void QueueBalancer::Wish(QueueRef queue, GroupId shard) {
  ++wishes_under_way_;
  gateway_.ChangeTopology(
      catalog::WishCommand(queue, shard),
      lifetime_.Guard([this](const proto::TopologyResult& /*result*/) { --wishes_under_way_; }));
}

}  // namespace quorate::cluster
