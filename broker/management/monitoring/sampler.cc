#include "broker/management/monitoring/sampler.h"

#include <utility>

#include "broker/cluster/client/gateway.h"
#include "broker/management/monitoring/figures.h"

namespace quorate::management {
namespace {

constexpr Duration kLeasePoll{20};
// Timers and the wall clock round differently.
constexpr Duration kMargin{5};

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
  watched.troubles.BeginSample(gateway.loop().Now(), is_first);
  group.shard->VisitQueues([&](const queue::QueueStats& stats) {
    watched.troubles.Record(*group.shard, stats);
    if (stats.counts.ready + stats.counts.unacknowledged == 0) return;
    const catalog::Queue* queue = topology.FindQueue(QueueRef{group.id, stats.id});
    // This loop's catalog may be behind the shard, so look again next time.
    if (queue == nullptr) watched.applied = Index();
    queue::QueueCounts& sum = sums[queue != nullptr ? queue->vhost : ""];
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
  watched.depths.Record(SampleNumber(node_.WallNow()), depths);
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
    if (question.has_history()) {
      proto::ShardHistory& depths = *answer.add_depths();
      depths.set_shard(group.id.value());
      depths.set_leading(group.leading);
      *depths.mutable_history() = watched->second.depths.Read(question.scope(), question.history());
    }
    if (question.has_troubles() && (group.leading || !group.has_leader)) {
      watched->second.troubles.Report(*group.shard, gateway.topology(), gateway.loop().Now(),
                                      question, AddShardFigures(group, answer));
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
