#include "broker/management/monitoring/metrics_sample.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>
#include <map>
#include <sstream>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/escaping.h"
#include "base/log.h"
#include "broker/fields/strings.h"
#include "broker/management/monitoring/identity.h"
#include "broker/management/monitoring/link_json.h"
#include "broker/management/monitoring/trouble_watch.h"

namespace quorate::management {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

template <typename Span>
double Seconds(Span span) {
  return std::chrono::duration<double>(span).count();
}

// One label that is not UTF-8 would make Prometheus refuse the whole scrape.
std::string LabelValue(const std::string& bytes) {
  return fields::IsUtf8(bytes) ? bytes : absl::CHexEscape(bytes);
}

ClientMetric Series(double value, Labels labels = {}) {
  return {.label = std::move(labels), .counter = {value}, .gauge = {value}};
}

// Writes each family as it is given, since those of every queue are large.
class Page {
 public:
  void Write(std::string name, std::string help, MetricType type,
             std::vector<ClientMetric> series) {
    if (series.empty()) return;
    std::vector<prometheus::MetricFamily> family;
    family.push_back({std::move(name), std::move(help), type, std::move(series)});
    prometheus::TextSerializer().Serialize(text_, family);
  }

  // By Prometheus's convention, a name that ends in _total is a counter's.
  void Write(const std::string& name, std::string help, std::vector<ClientMetric> series) {
    Write(name, std::move(help), name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge,
          std::move(series));
  }

  void Write(const std::string& name, std::string help, double value, Labels labels = {}) {
    Write(name, std::move(help), std::vector{Series(value, std::move(labels))});
  }

  std::string Take() { return std::move(text_).str(); }

 private:
  std::ostringstream text_;
};

void WriteIdentity(const MetricsSample& sample, MetricsEndpoint endpoint, Page& page) {
  const char* endpoint_name = endpoint == MetricsEndpoint::kAggregated  ? "aggregated"
                              : endpoint == MetricsEndpoint::kPerObject ? "per-object"
                                                                        : "detailed";
  page.Write("rabbitmq_identity_info", "The node and its cluster", 1,
             {{"rabbitmq_cluster", LabelValue(sample.cluster_name)},
              {"rabbitmq_node", sample.node_name},
              {"rabbitmq_endpoint", endpoint_name}});
  page.Write("rabbitmq_build_info", "The release of RabbitMQ that Quorate follows, and its own", 1,
             {{"rabbitmq_version", std::string(session::kRabbitMqVersion)},
              {"erlang_version", "none"},
              {"quorate_version", sample.version}});
}

void WriteMemoryBudget(const session::MemoryBudget& memory, Page& page) {
  using session::MemoryPool;
  const auto each = [&](size_t (MemoryPool::*figure)() const) {
    return std::vector{Series((memory.publishing.*figure)(), {{"use", "publishing"}}),
                       Series((memory.delivering.*figure)(), {{"use", "delivering"}})};
  };
  page.Write("quorate_client_memory_bytes", "What connections hold of the memory budget",
             each(&MemoryPool::used));
  page.Write("quorate_client_memory_limit_bytes", "Connections wait above this",
             each(&MemoryPool::size));
  page.Write("quorate_connections_waiting_for_memory", "Connections that wait for the budget",
             each(&MemoryPool::waiting));
}

void WriteLinks(const std::vector<proto::LinkStatus>& links, Page& page) {
  using proto::LinkStatus;
  const auto write = [&](const char* name, const char* help, const auto& figure,
                         const char* label = nullptr,
                         std::string(*text)(const LinkStatus&) = nullptr) {
    std::vector<ClientMetric> series;
    for (const LinkStatus& link : links) {
      const std::optional<double> value = figure(link);
      if (!value) continue;
      Labels labels{{"vhost", LabelValue(link.vhost())},
                    {"type", std::string(TypeOf(link))},
                    {"link", LabelValue(link.name())},
                    {"downstream", LabelValue(link.downstream())},
                    {"upstream", LabelValue(link.upstream())}};
      if (label != nullptr) labels.push_back({label, LabelValue(text(link))});
      series.push_back(Series(*value, std::move(labels)));
    }
    page.Write(name, help, std::move(series));
  };
  write(
      "quorate_link_state", "One for the state that a shovel, federation link or migration is in",
      [](const LinkStatus& /*link*/) { return 1; }, "state",
      [](const LinkStatus& link) { return LowerName(link.state()); });
  write("quorate_link_lag_messages", "Messages that it has yet to move, if its source answers",
        [](const LinkStatus& link) {
          return link.has_lag() ? std::optional<double>(link.lag()) : std::nullopt;
        });
  write("quorate_link_messages_total", "Messages that it has moved",
        std::mem_fn(&LinkStatus::moved));
  write("quorate_link_failures_total", "Its failures", std::mem_fn(&LinkStatus::failures));
  write(
      "quorate_link_last_error_timestamp_seconds", "When it last failed, and why",
      [](const LinkStatus& link) {
        return link.error().empty() ? std::nullopt
                                    : std::optional(Seconds(Duration(link.error_at_ms())));
      },
      "error", [](const LinkStatus& link) { return link.error(); });
}

void WriteProcess(const MetricsSample& sample, Page& page) {
  const ProcessFacts& process = sample.process;
  const Resources& uses = process.resources;
  page.Write("quorate_ready", "Whether /readyz succeeds", process.ready);
  page.Write("quorate_cluster_members", "Members of the cluster, running or not",
             sample.members.all);
  page.Write("quorate_cluster_members_reachable", "Those that this node reaches, itself included",
             sample.members.reachable);
  page.Write("quorate_clock_error_seconds", "How far this node's wall clock is ahead of the others",
             Seconds(sample.clock_error));
  page.Write("rabbitmq_erlang_uptime_seconds", "Since the process started",
             Seconds(process.uptime));
  page.Write("rabbitmq_process_resident_memory_bytes", "Memory in use", uses.memory_used);
  page.Write("rabbitmq_resident_memory_limit_bytes", "Publishers are blocked above this",
             uses.memory_limit);
  page.Write("rabbitmq_disk_space_available_bytes", "Free under the data directory",
             uses.disk_free);
  page.Write("rabbitmq_disk_space_available_limit_bytes", "Publishers are blocked below this",
             uses.disk_free_limit);
  page.Write("rabbitmq_alarms_memory_used_watermark", "Whether this node has a memory alarm",
             uses.memory_alarm);
  page.Write("rabbitmq_alarms_free_disk_space_watermark", "Whether this node has a disk alarm",
             uses.disk_alarm);
  page.Write("rabbitmq_alarms_file_descriptor_limit", "Whether this node has none left for clients",
             uses.open_files >= uses.max_files / 16 * 15);
  std::vector<ClientMetric> links;
  links.reserve(sample.members.reaches.size());
  for (const auto& [peer, is_up] : sample.members.reaches)
    links.push_back(Series(is_up ? 3 : 1, {{"peer", peer}}));
  page.Write("erlang_vm_dist_node_state", "The link to another member: 3 if it is up, or else 1",
             std::move(links));
  page.Write("rabbitmq_process_open_fds", "Open files and sockets", uses.open_files);
  page.Write("rabbitmq_process_max_fds", "The limit of open files and sockets", uses.max_files);
  page.Write("quorate_fsync_duration_seconds", "Synced writes, each for every group that waited",
             MetricType::Histogram, {sample.syncs});

  if (sample.memory != nullptr) WriteMemoryBudget(*sample.memory, page);

  std::vector<ClientMetric> stalls;
  stalls.reserve(sample.longest_stalls.size());
  for (const Duration stall : sample.longest_stalls) {
    stalls.push_back(Series(Seconds(stall), {{"loop", std::to_string(stalls.size())}}));
  }
  page.Write("quorate_loop_longest_stall_seconds", "The longest that a loop was held up lately",
             std::move(stalls));

  std::vector<ClientMetric> expiries;
  for (const auto& [use, expiry] : {std::pair("clients", process.client_certificate_expiry),
                                    std::pair("cluster", process.cluster_certificate_expiry)}) {
    if (expiry == WallTime()) continue;
    expiries.push_back(Series(Seconds(expiry.time_since_epoch()), {{"use", use}}));
  }
  page.Write("quorate_tls_certificate_expiry_timestamp_seconds",
             "When a certificate in use expires", std::move(expiries));
}

ClientMetric ToHistogram(const proto::SizeHistogram& sizes) {
  ClientMetric::Histogram histogram{.sample_sum = static_cast<double>(sizes.sum())};
  for (int i = 0; i < sizes.upper_bounds_size(); ++i) {
    histogram.sample_count += sizes.counts(i);
    histogram.bucket.push_back(
        {histogram.sample_count, static_cast<double>(sizes.upper_bounds(i))});
  }
  histogram.bucket.push_back({histogram.sample_count, std::numeric_limits<double>::infinity()});
  return {.histogram = std::move(histogram)};
}

uint64_t CountDelivered(const proto::MessageCounts& counts) {
  return counts.delivered_consume_auto_ack() + counts.delivered_consume_manual_ack() +
         counts.delivered_get_auto_ack() + counts.delivered_get_manual_ack();
}

void WriteClients(const proto::ClientsReport& report, bool with_streams, Page& page) {
  using Totals = proto::VhostTotals;
  using Counts = proto::MessageCounts;
  const Labels protocol = {{"protocol", "amqp091"}};
  using Share = absl::FunctionRef<uint64_t(const Totals&)>;
  const auto sum = [&](Share read) {
    uint64_t total = 0;
    for (const Totals& totals : report.totals()) total += read(totals);
    return static_cast<double>(total);
  };
  const auto objects = [&](const char* name, const char* help, uint64_t (Totals::*read)() const) {
    page.Write(Text("rabbitmq_", name), help, sum(read));
  };
  // Dashboards that sum no protocols would otherwise show a second line for nothing.
  const bool with_amqp10 = std::ranges::any_of(report.totals(), &Totals::has_had_amqp10);
  using Part = proto::ProtocolTotals;
  const auto by_protocol = [&](const std::string& name, const char* help, Share total,
                               Share of_streams, Share of_amqp10,
                               absl::FunctionRef<uint64_t(const Part&)> of_part) {
    std::map<std::string_view, double> parts;
    for (const Totals& totals : report.totals()) {
      for (const Part& part : totals.protocols())
        parts[part.name()] += static_cast<double>(of_part(part));
    }
    double rest = sum(total) - sum(of_streams) - sum(of_amqp10);
    for (const auto& [label, value] : parts) rest -= value;
    std::vector series{Series(rest, protocol)};
    if (with_streams) series.push_back(Series(sum(of_streams), {{"protocol", "stream"}}));
    if (with_amqp10) series.push_back(Series(sum(of_amqp10), {{"protocol", "amqp10"}}));
    for (const auto& [label, value] : parts)
      series.push_back(Series(value, {{"protocol", std::string(label)}}));
    page.Write("rabbitmq_global_" + name, help, std::move(series));
  };
  page.Write("quorate_amqp10_sessions", "Open sessions of AMQP 1.0", sum(&Totals::amqp10_sessions));
  page.Write("quorate_amqp10_links", "Links of those sessions", sum(&Totals::amqp10_links));
  objects("connections", "Open connections", &Totals::connections);
  objects("connections_opened_total", "Connections opened", &Totals::connections_opened);
  objects("connections_closed_total", "Connections closed", &Totals::connections_closed);
  objects("channels", "Open channels", &Totals::channels);
  objects("channels_opened_total", "Channels opened", &Totals::channels_opened);
  objects("channels_closed_total", "Channels closed", &Totals::channels_closed);
  objects("consumers", "Consumers connected to this node", &Totals::consumers);
  by_protocol("consumers", "Consumers connected to this node", &Totals::consumers,
              &Totals::stream_consumers, &Totals::amqp10_consumers, &Part::consumers);
  by_protocol("publishers", "Open channels that have published, and publishers to streams",
              &Totals::publishers, &Totals::stream_publishers, &Totals::amqp10_publishers,
              &Part::publishers);
  objects("queues_declared_total", "Declarations of queues", &Totals::queues_declared);
  page.Write("rabbitmq_auth_attempts_failed_total", "Logins refused", report.logins_refused(),
             protocol);

  const auto messages = [&](const char* name, const char* help, uint64_t (Counts::*read)() const) {
    const auto total = [&](const Totals& totals) { return (totals.messages().*read)(); };
    by_protocol(
        Text("messages_", name, "_total"), help, total,
        [&](const Totals& totals) { return (totals.stream_messages().*read)(); },
        [&](const Totals& totals) { return (totals.amqp10_messages().*read)(); },
        [&](const Part& part) { return (part.messages().*read)(); });
    return sum(total);
  };
  messages("received", "From publishers", &Counts::received);
  messages("received_confirm", "From publishers that await confirms", &Counts::received_confirm);
  messages("confirmed", "Confirmed to publishers", &Counts::confirmed);
  messages("routed", "Routed, once for each queue", &Counts::routed);
  page.Write(
      "rabbitmq_channel_messages_unroutable_dropped_total", "Routed nowhere and dropped",
      messages("unroutable_dropped", "Routed nowhere and dropped", &Counts::unroutable_dropped));
  page.Write(
      "rabbitmq_channel_messages_unroutable_returned_total", "Routed nowhere and returned",
      messages("unroutable_returned", "Routed nowhere and returned", &Counts::unroutable_returned));
  messages("delivered_consume_auto_ack", "Given to consumers that send no ack",
           &Counts::delivered_consume_auto_ack);
  messages("delivered_consume_manual_ack", "Given to consumers that acknowledge",
           &Counts::delivered_consume_manual_ack);
  messages("delivered_get_auto_ack", "Fetched by basic.get with no-ack",
           &Counts::delivered_get_auto_ack);
  messages("delivered_get_manual_ack", "Fetched by basic.get, to be acknowledged",
           &Counts::delivered_get_manual_ack);
  by_protocol(
      "messages_delivered_total", "Given to clients in any way",
      [](const Totals& totals) { return CountDelivered(totals.messages()); },
      [](const Totals& totals) { return CountDelivered(totals.stream_messages()); },
      [](const Totals& totals) { return CountDelivered(totals.amqp10_messages()); },
      [](const Part& part) { return CountDelivered(part.messages()); });
  messages("redelivered", "Given out again", &Counts::redelivered);
  messages("acknowledged", "Acknowledged by consumers", &Counts::acknowledged);
  messages("get_empty", "Calls of basic.get that found nothing", &Counts::get_empty);

  ClientMetric sizes = ToHistogram(report.sizes());
  sizes.label = protocol;
  page.Write("rabbitmq_message_size_bytes", "Bodies received", MetricType::Histogram, {sizes});
}

void WriteActivity(const MetricsSample& sample, Page& page) {
  using message::OutboxReason;
  const queue::ShardActivity& activity = sample.activity;
  page.Write("rabbitmq_queues", "Queues that this node leads", sample.queue_count);
  page.Write("rabbitmq_queues_created_total", "Queues created", activity.queues_created);
  page.Write("rabbitmq_queues_deleted_total", "Queues deleted", activity.queues_deleted);
  for (const auto& [reason, name] :
       {std::pair(OutboxReason::kRejected, "rejected"),
        std::pair(OutboxReason::kExpired, "expired"), std::pair(OutboxReason::kMaxLength, "maxlen"),
        std::pair(OutboxReason::kDeliveryLimit, "delivery_limit")}) {
    page.Write(Text("rabbitmq_global_messages_dead_lettered_", name, "_total"),
               "Dead-lettered for this reason, or dropped for want of a dead-letter exchange",
               activity.dead_lettered.at(static_cast<size_t>(reason)));
  }
}

void WriteQueues(const MetricsSample& sample, MetricsEndpoint endpoint, Page& page) {
  using Read = absl::FunctionRef<uint64_t(const queue::QueueStats&)>;
  const bool aggregated = endpoint == MetricsEndpoint::kAggregated;
  const char* infix = endpoint == MetricsEndpoint::kDetailed ? "_detailed_queue_" : "_queue_";
  const auto write = [&](const char* prefix, const char* name, const char* help, Read read) {
    std::vector<ClientMetric> series;
    series.reserve(sample.queues.size());
    if (aggregated) series.push_back(Series(read({.counts = sample.queue_totals})));
    for (const QueueSample& queue : sample.queues) {
      series.push_back(Series(read(queue.stats), {{"vhost", LabelValue(queue.vhost)},
                                                  {"queue", LabelValue(queue.name)}}));
    }
    page.Write(Text(prefix, infix, name), help, std::move(series));
  };
  write("rabbitmq", "messages_ready", "Waiting for a consumer",
        [](const auto& stats) { return stats.counts.ready; });
  write("rabbitmq", "messages_unacked", "Delivered and not yet acknowledged",
        [](const auto& stats) { return stats.counts.unacknowledged; });
  write("rabbitmq", "messages", "Ready or unacknowledged",
        [](const auto& stats) { return stats.counts.ready + stats.counts.unacknowledged; });
  write("rabbitmq", "messages_bytes", "The bodies of those", [](const auto& stats) {
    return stats.counts.ready_body_bytes + stats.counts.unacknowledged_body_bytes;
  });
  write("rabbitmq", "consumers", "Consumers, on whichever node",
        [](const auto& stats) { return stats.counts.consumers; });
  write("quorate", "messages_delayed", "Waiting until they are due, or for a retry",
        [](const auto& stats) { return stats.counts.delayed; });
  write("quorate", "messages_forwarding", "Dead or due, and not yet confirmed by their target",
        [](const auto& stats) { return stats.counts.outbox + stats.counts.kept; });
  std::vector<ClientMetric> ages;
  if (aggregated) ages.push_back(Series(sample.oldest_seconds));
  for (const QueueSample& queue : sample.queues) {
    ages.push_back(Series(queue.oldest_seconds,
                          {{"vhost", LabelValue(queue.vhost)}, {"queue", LabelValue(queue.name)}}));
  }
  page.Write(Text("quorate", infix, "oldest_message_age_seconds"),
             "At least how long the oldest ready message has waited", std::move(ages));
  // A sum of these would fall whenever a queue moved away or was deleted.
  if (aggregated) return;
  write("rabbitmq", "messages_published_total", "Accepted by the queue",
        [](const auto& stats) { return stats.counters.published; });
  write("rabbitmq", "messages_acked_total", "Acknowledged",
        [](const auto& stats) { return stats.counters.acknowledged; });
}

void WriteStreams(const MetricsSample& sample, MetricsEndpoint endpoint, Page& page) {
  if (endpoint != MetricsEndpoint::kDetailed) {
    page.Write("quorate_streams", "Streams that this node leads", sample.stream_count);
    page.Write("quorate_streams_bytes", "What those keep, on each of their replicas",
               sample.stream_bytes);
  }
  const auto write = [&](const char* prefix, const char* name, const char* help,
                         uint64_t (*read)(const queue::StreamStats&)) {
    std::vector<ClientMetric> series;
    for (const QueueSample& queue : sample.queues) {
      if (queue.stats.stream)
        series.push_back(Series(read(*queue.stats.stream), {{"vhost", LabelValue(queue.vhost)},
                                                            {"queue", LabelValue(queue.name)}}));
    }
    page.Write(
        Text(prefix, endpoint == MetricsEndpoint::kDetailed ? "_detailed_stream_" : "_stream_",
             name),
        help, std::move(series));
  };
  write("quorate", "first_offset", "Of the oldest message that is kept",
        [](const queue::StreamStats& stream) { return stream.offsets.begin; });
  write("quorate", "next_offset", "Of the next message to come",
        [](const queue::StreamStats& stream) { return stream.offsets.end; });
  write("rabbitmq", "segments", "The parts that retention drops one at a time",
        [](const queue::StreamStats& stream) -> uint64_t { return stream.spans; });
}

void WriteMqtt(const MetricsSample& sample, Page& page) {
  std::vector<ClientMetric> sessions;
  std::vector<ClientMetric> retained;
  std::vector<ClientMetric> bytes;
  for (const auto& [name, registry] : sample.registries) {
    const ClientMetric::Label vhost{"vhost", LabelValue(name)};
    sessions.push_back(Series(registry.sessions, {vhost}));
    retained.push_back(Series(registry.retained, {vhost}));
    bytes.push_back(Series(registry.session_bytes, {vhost, {"use", "sessions"}}));
    bytes.push_back(Series(registry.retained_bytes, {vhost, {"use", "retained"}}));
  }
  page.Write("quorate_mqtt_sessions", "Sessions, whether their clients are there or away",
             std::move(sessions));
  page.Write("quorate_mqtt_retained_messages", "Topics that have one", std::move(retained));
  page.Write("quorate_mqtt_bytes", "What those count for", std::move(bytes));
  page.Write("quorate_mqtt_limit_bytes", "The most that one virtual host may have",
             std::vector{Series(sample.most_session_bytes, {{"use", "sessions"}}),
                         Series(sample.most_retained_bytes, {{"use", "retained"}})});
}

void WriteTroubles(const MetricsSample& sample, Page& page) {
  std::vector<ClientMetric> series;
  series.reserve(sample.troubles.size());
  for (const proto::QueueTrouble& trouble : sample.troubles) {
    series.push_back(
        Series(trouble.oldest_seconds(), {{"vhost", LabelValue(trouble.vhost())},
                                          {"queue", LabelValue(trouble.name())},
                                          {"problem", kProblemNames.at(trouble.problem())}}));
  }
  page.Write("quorate_troubled_queue_age_seconds",
             "For a queue that needs attention, the age of its oldest ready message",
             std::move(series));
}

void WriteRaft(const std::vector<cluster::GroupView>& groups, Page& page) {
  const auto labels = [](const cluster::GroupView& group) -> Labels {
    return {{"group", group.id == kCatalogGroup ? "catalog" : Text("shard-", group.id)}};
  };
  const auto write = [&](const char* name, const char* help,
                         absl::FunctionRef<uint64_t(const cluster::GroupView&)> read) {
    std::vector<ClientMetric> series;
    series.reserve(groups.size());
    for (const auto& group : groups) series.push_back(Series(read(group), labels(group)));
    page.Write(Text("quorate_raft_", name), help, std::move(series));
  };
  write("is_leader", "Whether this replica leads", [](const auto& group) { return group.leading; });
  write("has_leader", "Whether this replica knows a leader",
        [](const auto& group) { return group.has_leader; });
  write("is_braking", "Whether this leader slows publishers for a replica that is far behind",
        [](const auto& group) { return group.is_braking; });
  write("term", "The current term", [](const auto& group) { return group.term.value(); });
  write("elections_won_total", "Elections that this replica has won",
        [](const auto& group) { return group.counters.elections_won; });
  write("commit_index", "The last entry known to be committed",
        [](const auto& group) { return group.commit.value(); });
  write("applied_index", "The last entry applied",
        [](const auto& group) { return group.applied.value(); });
  write("last_written_index", "The last entry synced to this node's disk",
        [](const auto& group) { return group.last_written.value(); });
  write("snapshot_index", "The last entry that a checkpoint has replaced",
        [](const auto& group) { return group.truncated.value(); });
  write("lag_entries", "Committed entries that this replica has not applied",
        [](const auto& group) {
          return std::max(group.commit, group.applied).value() - group.applied.value();
        });

  std::vector<ClientMetric> latencies;
  latencies.reserve(groups.size());
  for (const cluster::GroupView& group : groups) {
    const cluster::ReplicaCounters& counters = group.counters;
    latencies.push_back({.label = labels(group),
                         .summary = {counters.timed_commits, Seconds(counters.commit_time)}});
  }
  page.Write("quorate_raft_commit_duration_seconds",
             "From proposal to commit, for a sample of this replica's proposals",
             MetricType::Summary, std::move(latencies));
}

}  // namespace

std::string FormatMetrics(const MetricsSample& sample, MetricsEndpoint endpoint) {
  Page page;
  WriteIdentity(sample, endpoint, page);
  if (endpoint != MetricsEndpoint::kDetailed) {
    WriteProcess(sample, page);
    WriteClients(sample.clients, sample.listens_for_streams, page);
    WriteActivity(sample, page);
    WriteTroubles(sample, page);
    WriteMqtt(sample, page);
    WriteLinks(sample.links, page);
    WriteRaft(sample.groups, page);
  }
  WriteQueues(sample, endpoint, page);
  WriteStreams(sample, endpoint, page);
  return page.Take();
}

}  // namespace quorate::management
