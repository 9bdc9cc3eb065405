#include "broker/management/monitoring/reporter.h"

#include <unistd.h>

#include <utility>

#include "base/log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/client/gateway.h"
#include "broker/links/keeper.h"
#include "broker/queue/shard/shard.h"

namespace quorate::management {
namespace {

using proto::SurveyQuestion;

// What Node::Ask() can carry.
constexpr size_t kMaxAnswerBytes = 64 << 20;

bool IsCatchingUp(const cluster::GroupView& group) {
  constexpr uint64_t kUsualLag = 1000;
  return !IsLocalShard(group.id) &&
         (!group.applied || group.commit.value() > group.applied.value() + kUsualLag);
}

// It reuses the memory of `figures`.
void ReadFigures(const queue::QueueStats& stats, Figures& figures) {
  figures.Clear();
  Add(figures, Figures::CONSUMERS, stats.counts.consumers);
  Add(figures, Figures::OUTBOX, stats.counts.outbox + stats.counts.kept);
  Add(figures, Figures::DELAYED, stats.counts.delayed);
  Add(figures, Figures::UNACKNOWLEDGED_BYTES, stats.counts.unacknowledged_body_bytes);
  Add(figures, Figures::READY_BYTES, stats.counts.ready_body_bytes);
  Add(figures, Figures::ACKNOWLEDGED, stats.counters.acknowledged);
  Add(figures, Figures::REDELIVERED, stats.counters.redelivered);
  Add(figures, Figures::FETCHED, stats.counters.fetched);
  Add(figures, Figures::DELIVERED, stats.counters.delivered);
  Add(figures, Figures::PUBLISHED, stats.counters.published);
  Add(figures, Figures::UNACKNOWLEDGED, stats.counts.unacknowledged);
  Add(figures, Figures::READY, stats.counts.ready);
}

proto::QueueFigures& AddQueue(const queue::QueueStats& stats, const Figures& figures,
                              proto::ShardFigures& shard) {
  proto::QueueFigures& queue = *shard.add_queues();
  queue.set_id(stats.id.value());
  queue.set_memory_bytes(stats.memory_bytes);
  if (stats.stream) {
    queue.set_first_offset(stats.stream->offsets.begin);
    queue.set_next_offset(stats.stream->offsets.end);
    queue.set_spans(stats.stream->spans);
  }
  if (figures.counts_size() + figures.rates_size() > 0) *queue.mutable_figures() = figures;
  if (stats.active_consumer) *queue.mutable_active_consumer() = AddressOf(*stats.active_consumer);
  return queue;
}

// Sums what the loops have counted.
std::map<std::pair<std::string, std::string>, Figures> SumExchanges(
    const proto::ClientsReport& report) {
  std::map<std::pair<std::string, std::string>, Figures> sums;
  for (const proto::ExchangeTotals& totals : report.exchanges()) {
    Figures& sum = sums[{totals.vhost(), totals.name()}];
    Add(sum, Figures::PUBLISHED, totals.received());
    Add(sum, Figures::DELIVERED, totals.routed());
  }
  return sums;
}

}  // namespace

struct Reporter::Inquiry {
  SurveyQuestion question;
  absl::AnyInvocable<void(std::string)> send;
  proto::SurveyAnswer answer;
};

Reporter::Reporter(const Identity& identity, ResourceSource resources, cluster::Node& node,
                   size_t loops, session::Clients& clients, links::Keepers& links)
    : identity_(identity),
      resources_(std::move(resources)),
      node_(node),
      clients_(clients),
      links_(links),
      started_(loop(0).Now()),
      queue_meters_(loops),
      sampler_(node, loops, clients) {
  node.SetResponder(
      [this](const SharedBytes& question, absl::AnyInvocable<void(std::string)> send) {
        auto inquiry = std::make_unique<Inquiry>(Inquiry{.send = std::move(send)});
        if (!inquiry->question.ParseFromString(std::string(question.view()))) return;
        DescribeNode(*inquiry->answer.mutable_node());
        sampler_.ReportTraffic(inquiry->question, inquiry->answer);
        AddQueues(0, std::move(inquiry));
      });
  for (size_t index = 0; index < loops; ++index) {
    visits_.emplace_back(loop(index));
    // Not at once, or the replay of the log would count as traffic.
    loop(index).Post([this, index] {
      loop(index).PostAfter(kSamplePeriod, [this, index] { SampleQueues(index); });
    });
  }
  loop(0).Post([this] { SampleClients(); });
}

Loop& Reporter::loop(size_t index) const { return node_.gateway(index).loop(); }

void Reporter::SampleQueues(size_t index) {
  std::map<GroupId, QueueMeter> earlier = std::exchange(queue_meters_[index], {});
  Figures figures;
  node_.VisitGroups(index, [&](const cluster::GroupView& group) {
    // What a replica catches up on is no traffic.
    if (group.shard == nullptr || !node_.gateway(index).serving() || IsCatchingUp(group)) return;
    QueueMeter& meter = queue_meters_[index][group.id] = std::move(earlier[group.id]);
    // A local shard shows no index.
    if (group.applied && std::exchange(meter.applied, group.applied) == group.applied) {
      return meter.rates.RepeatSample(loop(index).Now());
    }
    meter.rates.BeginSample(loop(index).Now());
    group.shard->VisitQueues([&](const queue::QueueStats& stats) {
      ReadFigures(stats, figures);
      meter.rates.Record(stats.id, figures);
    });
  });
  loop(index).PostAfter(kSamplePeriod, [this, index] { SampleQueues(index); });
}

void Reporter::SampleClients() {
  proto::ClientsQuery query;
  query.set_with_exchanges(true);
  clients_.Report(query, [this](const proto::ClientsReport& report) {
    const std::scoped_lock lock(vhost_mutex_);
    exchange_meter_.BeginSample(loop(0).Now());
    for (const auto& [key, sum] : SumExchanges(report)) exchange_meter_.Record(key, sum);
    vhost_meter_.BeginSample(loop(0).Now());
    for (const auto& totals : report.totals())
      vhost_meter_.Record(totals.vhost(), FiguresOf(totals));
  });
  loop(0).PostAfter(kSamplePeriod, [this] { SampleClients(); });
}

void Reporter::DescribeNode(proto::NodeFigures& figures) const {
  figures.set_version(identity_.version);
  figures.set_uptime_ms((loop(0).Now() - started_).count());
  figures.set_process_id(getpid());
  figures.set_loops(queue_meters_.size());
  for (const ListenerInfo& info : identity_.listeners) {
    proto::NodeFigures::Listener& listener = *figures.add_listeners();
    listener.set_protocol(info.protocol);
    listener.set_host(info.host);
    listener.set_port(info.port);
  }
  const Resources resources = resources_();
  figures.set_memory_used(resources.memory_used);
  figures.set_memory_limit(resources.memory_limit);
  figures.set_memory_alarm(resources.memory_alarm);
  figures.set_disk_free(resources.disk_free);
  figures.set_disk_free_limit(resources.disk_free_limit);
  figures.set_disk_alarm(resources.disk_alarm);
  figures.set_open_files(resources.open_files);
  figures.set_max_files(resources.max_files);
  figures.set_is_drained(clients_.is_drained());
}

void Reporter::AddQueues(size_t index, std::unique_ptr<Inquiry> inquiry) {
  const bool wants_figures = inquiry->question.queues() != SurveyQuestion::NONE;
  if (index == queue_meters_.size() || (!wants_figures && !inquiry->question.has_troubles())) {
    return AddLinks(std::move(inquiry));
  }
  const bool visits_all =
      inquiry->question.has_troubles() || inquiry->question.queues() != SurveyQuestion::LISTED;
  auto add = [this, index, wants_figures, inquiry = std::move(inquiry)]() mutable {
    sampler_.ReportShards(index, inquiry->question, inquiry->answer);
    node_.VisitGroups(index, [&](const cluster::GroupView& group) {
      // A follower stands in for a leader that is missing, or may be and costs little to double.
      const bool speaks = group.leading || !group.has_leader ||
                          inquiry->question.queues() == SurveyQuestion::LISTED;
      if (group.shard != nullptr && speaks && wants_figures) AddShard(index, group, *inquiry);
    });
    AddQueues(index + 1, std::move(inquiry));
  };
  if (!visits_all) return loop(index).Post(std::move(add));
  loop(index).Post([this, index, add = std::move(add)]() mutable {
    visits_[index].Enter(
        [add = std::move(add)](const Turnstile::Turn& /*turn*/) mutable { add(); });
  });
}

void Reporter::AddShard(size_t index, const cluster::GroupView& group, Inquiry& inquiry) const {
  proto::ShardFigures& shard = AddShardFigures(group, inquiry.answer);
  const SurveyQuestion::Queues wanted = inquiry.question.queues();
  const catalog::Topology& topology = node_.gateway(index).topology();
  const auto meter = queue_meters_[index].find(group.id);
  const Instant now = loop(index).Now();
  std::map<std::string_view, Figures> sums;
  Figures figures;
  const auto add = [&](const queue::QueueStats& stats) {
    if (wanted == SurveyQuestion::WITH_ACTIVE_CONSUMER && !stats.active_consumer &&
        !(stats.stream && stats.counts.consumers > 0))
      return;
    ReadFigures(stats, figures);
    const catalog::Queue* queue = topology.FindQueue(QueueRef{group.id, stats.id});
    // A queue that has moved here has brought its counts along.
    const bool began_here = queue != nullptr && queue->origin() == queue->ref;
    if (meter != queue_meters_[index].end() && (began_here || meter->second.rates.Knows(stats.id)))
      meter->second.rates.AddRates(stats.id, now, figures);
    if (wanted != SurveyQuestion::TOTALS) {
      proto::QueueFigures& added = AddQueue(stats, figures, shard);
      if (inquiry.question.has_history())
        *added.mutable_depths() =
            sampler_.ReadDepths(index, {group.id, stats.id}, inquiry.question.history());
      return sampler_.DescribeQueue(index, group, stats, added);
    }
    if (queue == nullptr) return;
    Figures& sum = sums[queue->vhost()];
    for (const auto kind : {Figures::READY, Figures::UNACKNOWLEDGED, Figures::DELAYED}) {
      Add(sum, kind, CountOf(figures, kind), RateOf(figures, kind));
    }
  };
  if (wanted != SurveyQuestion::LISTED) group.shard->VisitQueues(add);
  for (const proto::QueueAddress& address : inquiry.question.listed()) {
    if (GroupId(address.shard()) != group.id) continue;
    if (const auto stats = group.shard->Stats(QueueId(address.id()))) add(*stats);
  }
  for (auto& [vhost, sum] : sums) {
    proto::VhostFigures& entry = *shard.add_vhosts();
    entry.set_vhost(std::string(vhost));
    *entry.mutable_figures() = std::move(sum);
  }
}

void Reporter::AddLinks(std::unique_ptr<Inquiry> inquiry) {
  if (!inquiry->question.links()) return AddClients(std::move(inquiry));
  links_.Report(
      [this, inquiry = std::move(inquiry)](std::vector<proto::LinkStatus> statuses) mutable {
        const SurveyQuestion::Scope& scope = inquiry->question.scope();
        for (proto::LinkStatus& status : statuses) {
          if (scope.all() || std::ranges::count(scope.vhosts(), status.vhost()) > 0)
            *inquiry->answer.add_links() = std::move(status);
        }
        AddClients(std::move(inquiry));
      });
}

void Reporter::AddClients(std::unique_ptr<Inquiry> inquiry) {
  const bool wants_totals = inquiry->question.queues() == SurveyQuestion::TOTALS;
  if (!wants_totals && !inquiry->question.has_clients()) return CloseAndAnswer(std::move(inquiry));
  proto::ClientsQuery query = inquiry->question.clients();
  clients_.Report(std::move(query), [this, wants_totals, inquiry = std::move(inquiry)](
                                        proto::ClientsReport report) mutable {
    inquiry->answer.mutable_connections()->Swap(report.mutable_connections());
    AddExchanges(report, inquiry->answer);
    if (wants_totals) {
      const std::scoped_lock lock(vhost_mutex_);
      for (const proto::VhostTotals& totals : report.totals()) {
        proto::VhostFigures& entry = *inquiry->answer.add_vhosts();
        entry.set_vhost(totals.vhost());
        *entry.mutable_figures() = FiguresOf(totals);
        // The totals of a deleted virtual host arrive there all at once.
        if (!totals.vhost().empty())
          vhost_meter_.AddRates(totals.vhost(), loop(0).Now(), *entry.mutable_figures());
      }
    }
    CloseAndAnswer(std::move(inquiry));
  });
}

void Reporter::AddExchanges(const proto::ClientsReport& report, proto::SurveyAnswer& answer) {
  const std::scoped_lock lock(vhost_mutex_);
  for (auto& [key, sum] : SumExchanges(report)) {
    exchange_meter_.AddRates(key, loop(0).Now(), sum);
    proto::ExchangeTotals& totals = *answer.add_exchanges();
    totals.set_vhost(key.first);
    totals.set_name(key.second);
    totals.set_received(CountOf(sum, Figures::PUBLISHED));
    totals.set_routed(CountOf(sum, Figures::DELIVERED));
    totals.set_received_rate(RateOf(sum, Figures::PUBLISHED));
    totals.set_routed_rate(RateOf(sum, Figures::DELIVERED));
  }
}

void Reporter::CloseAndAnswer(std::unique_ptr<Inquiry> inquiry) {
  const SurveyQuestion& question = inquiry->question;
  auto answer = [inquiry = std::move(inquiry)](size_t /*closed*/) {
    std::string bytes = inquiry->answer.SerializeAsString();
    if (bytes.size() <= kMaxAnswerBytes) return inquiry->send(std::move(bytes));
    LogWarning("an HTTP listing leaves this node out, whose part would take ", bytes.size() >> 20,
               " MiB; ask for one virtual host at a time");
  };
  if (!question.has_close()) return answer(0);
  clients_.Close(question.close().filter(), question.close().reason(), std::move(answer));
}

}  // namespace quorate::management
