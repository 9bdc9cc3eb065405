#include "broker/management/monitoring/sampler.h"

#include <utility>

#include "broker/cluster/client/gateway.h"
#include "broker/management/monitoring/figures.h"

namespace quorate::management {
namespace {

constexpr Duration kLeasePoll{20};
// Timers and the wall clock round differently.
constexpr Duration kMargin{5};

uint64_t ActivityOf(const queue::QueueStats& stats) {
  return stats.counters.published + stats.counters.delivered + stats.counters.fetched +
         stats.counters.acknowledged;
}

}  // namespace

Sampler::Sampler(cluster::Node& node, size_t loops, session::Clients& clients)
    : node_(node), clients_(clients), shards_(loops) {
  for (size_t loop = 0; loop < loops; ++loop) {
    node.gateway(loop).loop().Post([this, loop] { Sample(loop, /*is_first=*/true); });
  }
}

void Sampler::Sample(size_t loop, bool is_first) {
  cluster::Gateway& gateway = node_.gateway(loop);
  // Until then the catalog may be empty, and the logs are being replayed.
  if (is_first && !gateway.serving()) {
    return gateway.loop().PostAfter(kLeasePoll, [this, loop] { Sample(loop, /*is_first=*/true); });
  }
  const WallTime now = node_.WallNow();
  gateway.loop().PostAfter(kHistoryStep - (now.time_since_epoch() % kHistoryStep) + kMargin,
                           [this, loop] { Sample(loop, /*is_first=*/false); });
  if (loop == 0) SampleTraffic(SampleNumber(now));
  std::map<GroupId, Watched> earlier = std::exchange(shards_[loop], {});
  node_.VisitGroups(loop, [&](const cluster::GroupView& group) {
    if (group.shard == nullptr) return;
    Watched& watched = shards_[loop][group.id] = std::move(earlier[group.id]);
    // A local shard shows no index.
    if (group.applied && std::exchange(watched.applied, group.applied) == group.applied) return;
    SampleShard(loop, group, is_first, watched);
  });
}

void Sampler::SampleShard(size_t loop, const cluster::GroupView& group, bool is_first,
                          Watched& watched) {
  cluster::Gateway& gateway = node_.gateway(loop);
  const catalog::Topology& topology = gateway.topology();
  std::map<std::string_view, queue::QueueCounts> sums;
  History::Sample queue_depths;
  const auto earlier = std::exchange(watched.activity, {});
  watched.activity.reserve(earlier.size());
  const WallTime now = node_.WallNow();
  watched.troubles.BeginSample(gateway.loop().Now(), is_first);
  group.shard->VisitQueues([&](const queue::QueueStats& stats) {
    watched.troubles.Record(*group.shard, stats);
    const auto before = earlier.find(stats.id);
    const bool is_idle = before != earlier.end() && before->second.count == ActivityOf(stats);
    watched.activity[stats.id] = is_idle ? before->second : Activity{ActivityOf(stats), now};
    if (stats.counts.ready + stats.counts.unacknowledged == 0) return;
    if (const std::string name = Text(stats.id);
        queue_depths.size() < 2 * History::kMostSeries && watched.queue_depths.MayKeep(name)) {
      Add(queue_depths[name], Figures::READY, stats.counts.ready);
      Add(queue_depths[name], Figures::UNACKNOWLEDGED, stats.counts.unacknowledged);
    }
    const catalog::Queue* queue = topology.FindQueue(QueueRef{group.id, stats.id});
    // This loop's catalog may be behind the shard, so look again next time.
    if (queue == nullptr) watched.applied = Index();
    queue::QueueCounts& sum = sums[queue != nullptr ? queue->vhost() : ""];
    sum.ready += stats.counts.ready;
    sum.unacknowledged += stats.counts.unacknowledged;
  });
  watched.troubles.EndSample();
  History::Sample depths;
  for (const auto& [vhost, sum] : sums) {
    Figures& figures = depths[std::string(vhost)];
    Add(figures, Figures::READY, sum.ready);
    Add(figures, Figures::UNACKNOWLEDGED, sum.unacknowledged);
  }
  watched.depths.Record(SampleNumber(now), depths);
  watched.queue_depths.Record(SampleNumber(now), queue_depths);
}

void Sampler::DescribeQueue(size_t loop, const cluster::GroupView& group,
                            const queue::QueueStats& stats, proto::QueueFigures& figures) const {
  const auto watched = shards_[loop].find(group.id);
  if (watched == shards_[loop].end()) return;
  if (stats.counts.ready > 0) {
    const Duration age = watched->second.troubles.ages().OldestIn(*group.shard, stats.id,
                                                                  node_.gateway(loop).loop().Now());
    figures.set_oldest_seconds(std::chrono::floor<std::chrono::seconds>(age).count());
  }
  const auto last = watched->second.activity.find(stats.id);
  if (last != watched->second.activity.end() && last->second.count == ActivityOf(stats)) {
    figures.set_idle_since_ms(last->second.since.time_since_epoch().count());
  }
}

proto::History Sampler::ReadDepths(size_t loop, QueueRef queue,
                                   const proto::SurveyQuestion::Period& period) const {
  const auto watched = shards_[loop].find(queue.shard);
  proto::SurveyQuestion::Scope scope;
  scope.add_vhosts(Text(queue.id));
  if (watched == shards_[loop].end() || !watched->second.queue_depths.MayKeep(scope.vhosts(0)))
    return {};
  return watched->second.queue_depths.Read(scope, period);
}

void Sampler::SampleTraffic(int64_t number) {
  clients_.Report({}, [this, number](const proto::ClientsReport& report) {
    History::Sample totals;
    for (const auto& vhost : report.totals()) totals[vhost.vhost()] = FiguresOf(vhost.messages());
    const std::scoped_lock lock(traffic_mutex_);
    traffic_.Record(number, totals);
  });
}

void Sampler::ReportShards(size_t loop, const proto::SurveyQuestion& question,
                           proto::SurveyAnswer& answer) const {
  cluster::Gateway& gateway = node_.gateway(loop);
  node_.VisitGroups(loop, [&](const cluster::GroupView& group) {
    const auto watched = shards_[loop].find(group.id);
    if (group.shard == nullptr || watched == shards_[loop].end()) return;
    if (question.has_history() && question.listed().empty()) {
      proto::ShardHistory& depths = *answer.add_depths();
      depths.set_shard(group.id.value());
      depths.set_leading(group.leading);
      *depths.mutable_history() = watched->second.depths.Read(question.scope(), question.history());
    }
    if (question.has_troubles() && (group.leading || !group.has_leader)) {
      watched->second.troubles.Report(*group.shard, gateway.topology(), gateway.loop().Now(),
                                      node_.DiskRoom(loop, group.id), question,
                                      AddShardFigures(group, answer));
    }
  });
}

void Sampler::ReportTraffic(const proto::SurveyQuestion& question,
                            proto::SurveyAnswer& answer) const {
  if (!question.has_history()) return;
  const std::scoped_lock lock(traffic_mutex_);
  *answer.mutable_traffic() = traffic_.Read(question.scope(), question.history());
}

}  // namespace quorate::management
