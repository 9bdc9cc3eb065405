#include "broker/management/monitoring/metrics.h"

#include <algorithm>
#include <future>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/node.h"
#include "broker/links/keeper.h"
#include "broker/management/http/memory_shares.h"
#include "broker/management/http/target.h"
#include "broker/management/monitoring/metrics_sample.h"
#include "broker/management/monitoring/sampler.h"
#include "broker/queue/shard/shard.h"
#include "broker/session/clients.h"

namespace quorate::management {
namespace {

// Half of Prometheus's usual timeout.
constexpr Duration kPatience = std::chrono::seconds(5);

HttpResponse Plain(unsigned status, std::string text) {
  return {status, std::move(text), "text/plain; version=0.0.4; charset=utf-8"};
}

std::optional<MetricsEndpoint> EndpointAt(const std::vector<std::string>& path) {
  const std::string joined = absl::StrJoin(path, "/");
  if (joined == "metrics") return MetricsEndpoint::kAggregated;
  if (joined == "metrics/per-object") return MetricsEndpoint::kPerObject;
  if (joined == "metrics/detailed") return MetricsEndpoint::kDetailed;
  return std::nullopt;
}

void AddCounts(queue::QueueCounts& total, const queue::QueueCounts& more) {
  total.ready += more.ready;
  total.ready_body_bytes += more.ready_body_bytes;
  total.unacknowledged += more.unacknowledged;
  total.unacknowledged_body_bytes += more.unacknowledged_body_bytes;
  total.delayed += more.delayed;
  total.outbox += more.outbox;
  total.kept += more.kept;
  total.consumers += more.consumers;
}

// The queues that a scrape shows one by one.
struct ScrapedQueues {
  bool Has(std::string_view vhost) const { return vhosts.empty() || vhosts.contains(vhost); }

  // Empty for all.
  std::set<std::string, std::less<>> vhosts;
  // One more is sampled, to tell that there are too many.
  size_t most = 0;
};

void AddTroubles(const Sampler& sampler, size_t loop, MetricsSample& sample) {
  constexpr uint32_t kMostOfShard = 20;
  proto::SurveyQuestion question;
  question.mutable_scope()->set_all(true);
  *question.mutable_troubles() = UsualTroubles(kMostOfShard);
  proto::SurveyAnswer answer;
  sampler.ReportShards(loop, question, answer);
  for (const proto::ShardFigures& shard : answer.shards()) {
    if (shard.leading())
      sample.troubles.insert(sample.troubles.end(), shard.troubles().begin(),
                             shard.troubles().end());
  }
}

// Runs on that loop.
void SampleLoop(cluster::Node& node, const Sampler& sampler, size_t loop,
                const std::optional<ScrapedQueues>& each_queue, MetricsSample& sample) {
  const catalog::Topology& topology = node.gateway(loop).topology();
  if (loop == 0) {
    sample.cluster_name = catalog::ClusterName(topology);
    sample.members = node.CountMembers();
    sample.clock_error = node.ClockError();
  }
  sample.longest_stalls.push_back(node.LongestStall(loop));
  sample.activity += node.Activity(loop);
  AddTroubles(sampler, loop, sample);
  node.VisitGroups(loop, [&](const cluster::GroupView& group) {
    if (!IsLocalShard(group.id)) {
      sample.groups.push_back(group);
      sample.groups.back().shard = nullptr;
    }
    if (group.shard == nullptr || !group.leading) return;
    group.shard->VisitQueues([&](const queue::QueueStats& stats) {
      const catalog::Queue* queue = topology.FindQueue({group.id, stats.id});
      if (queue == nullptr) return;
      AddCounts(sample.queue_totals, stats.counts);
      // While it moves, the other end is a registry too.
      if (queue->is_registry() && queue == topology.FindRegistry(queue->vhost())) {
        if (const auto registry = group.shard->StatsOfRegistry(stats.id))
          sample.registries.emplace(queue->vhost(), *registry);
      }
      if (queue->hidden()) return;
      ++sample.queue_count;
      if (stats.stream) {
        ++sample.stream_count;
        sample.stream_bytes += stats.counts.ready_body_bytes;
      }
      proto::QueueFigures sampled;
      if (stats.counts.ready > 0) sampler.DescribeQueue(loop, group, stats, sampled);
      sample.oldest_seconds = std::max(sample.oldest_seconds, sampled.oldest_seconds());
      if (each_queue && each_queue->Has(queue->vhost()) &&
          sample.queues.size() <= each_queue->most) {
        sample.queues.push_back(
            {std::string(queue->vhost()), queue->name, stats, sampled.oldest_seconds()});
      }
    });
  });
}

// Gives nothing if a loop is too busy. The sample is shared, because that loop will still fill it.
std::shared_ptr<MetricsSample> TakeSample(const MetricsSources& sources,
                                          const std::optional<ScrapedQueues>& each_queue) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  auto sample = std::make_shared<MetricsSample>();
  const auto await = [&](const auto& begin) {
    const auto done = std::make_shared<std::promise<void>>();
    const std::future<void> finished = done->get_future();
    begin(done);
    return finished.wait_until(deadline) == std::future_status::ready;
  };
  for (size_t loop = 0; loop < sources.loops.size(); ++loop) {
    const bool in_time = await([&](const auto& done) {
      sources.loops[loop]->Post(
          [node = sources.node, sampler = sources.sampler, loop, each_queue, sample, done] {
            SampleLoop(*node, *sampler, loop, each_queue, *sample);
            done->set_value();
          });
    });
    if (!in_time) return nullptr;
  }
  const bool in_time =
      await([&](const auto& done) {
        sources.clients->Report({}, [sample, done](proto::ClientsReport report) {
          sample->clients = std::move(report);
          done->set_value();
        });
      }) &&
      await([&](const auto& done) {
        sources.links->Report([sample, done](std::vector<proto::LinkStatus> links) {
          sample->links = std::move(links);
          done->set_value();
        });
      });
  if (!in_time) return nullptr;
  sample->node_name = sources.node_name;
  sample->version = sources.version;
  sample->listens_for_streams = sources.listens_for_streams;
  sample->most_session_bytes = sources.most_session_bytes;
  sample->most_retained_bytes = sources.most_retained_bytes;
  sample->memory = &sources.clients->memory();
  sample->process = sources.process();
  sample->syncs = sources.syncs->Collect();
  return sample;
}

std::optional<ScrapedQueues> QueuesFor(MetricsEndpoint endpoint, const Target& target,
                                       size_t memory_limit) {
  if (endpoint == MetricsEndpoint::kAggregated) return std::nullopt;
  ScrapedQueues queues{.most = MemoryShares(memory_limit).scraped_queues()};
  for (const auto& [name, value] : target.parameters) {
    if (endpoint == MetricsEndpoint::kDetailed && name == "vhost") queues.vhosts.insert(value);
  }
  return queues;
}

}  // namespace

HttpResponse AnswerScrape(const MetricsSources& sources, const HttpRequest& request) {
  const absl::StatusOr<Target> target = Target::Parse(request.target);
  if (!target.ok()) return Plain(400, Text(target.status().message(), "\n"));
  const std::optional<MetricsEndpoint> endpoint = EndpointAt(target->segments);
  if (!endpoint) return Plain(404, "try /metrics, /metrics/per-object or /metrics/detailed\n");
  if (request.method != "GET") {
    HttpResponse response = Plain(405, "use GET\n");
    response.headers.emplace_back("Allow", "GET, HEAD");
    return response;
  }
  const auto each_queue = QueuesFor(*endpoint, *target, sources.process().resources.memory_limit);
  const auto sample = TakeSample(sources, each_queue);
  if (sample == nullptr) return Plain(503, "the node is too busy to answer\n");
  if (each_queue && sample->queues.size() > each_queue->most) {
    return Plain(400, Text("a scrape may show ", each_queue->most,
                           " queues at this --memory-limit: ask /metrics/detailed?vhost=NAME\n"));
  }
  return Plain(200, FormatMetrics(*sample, *endpoint));
}

}  // namespace quorate::management
