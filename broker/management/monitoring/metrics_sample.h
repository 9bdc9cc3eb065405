#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "broker/cluster/context/status.h"
#include "broker/management/monitoring/metrics.h"
#include "broker/queue/model/shard_types.h"
#include "broker/session/memory_account.h"
#include "proto/clients.pb.h"
#include "proto/links.pb.h"
#include "proto/survey.pb.h"

namespace quorate::management {

// RabbitMQ's three, by the value of the label rabbitmq_endpoint.
enum class MetricsEndpoint { kAggregated, kPerObject, kDetailed };

struct QueueSample {
  std::string vhost;
  std::string name;
  queue::QueueStats stats;
  uint64_t oldest_seconds = 0;
};

// One node's figures at about one moment.
struct MetricsSample {
  std::string cluster_name;
  std::string node_name;
  std::string version;
  cluster::MemberCounts members;
  bool listens_for_streams = false;
  size_t most_session_bytes = 0;
  size_t most_retained_bytes = 0;
  Duration clock_error{};
  // By loop.
  std::vector<Duration> longest_stalls;
  const session::MemoryBudget* memory = nullptr;
  ProcessFacts process;
  proto::ClientsReport clients;
  // Those that it runs.
  std::vector<proto::LinkStatus> links;
  prometheus::ClientMetric syncs;

  // The replicated ones. Their `shard` is null.
  std::vector<cluster::GroupView> groups;
  // The rest covers only the shards that this node leads, so that a sum over nodes is the
  // cluster's.
  queue::ShardActivity activity;
  uint64_t queue_count = 0;
  uint64_t stream_count = 0;
  uint64_t stream_bytes = 0;
  // With the messages that delayed exchanges hold.
  queue::QueueCounts queue_totals;
  uint64_t oldest_seconds = 0;
  // The worst few of each shard.
  std::vector<proto::QueueTrouble> troubles;
  // By virtual host.
  std::map<std::string, queue::RegistryStats> registries;
  // Empty unless each queue is asked for.
  std::vector<QueueSample> queues;
};

// In Prometheus's text format.
std::string FormatMetrics(const MetricsSample& sample, MetricsEndpoint endpoint);

}  // namespace quorate::management
