#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "broker/management/json/json_writer.h"
#include "broker/management/monitoring/cluster_view.h"
#include "proto/clients.pb.h"

// The connections, channels and consumers in a survey. Entries point into its view.

namespace quorate::management {

struct ConnectionEntry {
  std::string name() const { return report->name(); }

  std::string_view node;
  const proto::ConnectionReport* report = nullptr;
};

struct ChannelEntry {
  // "127.0.0.1:40312 -> 127.0.0.1:5672 (1)"
  std::string name() const;

  ConnectionEntry connection;
  const proto::ChannelReport* report = nullptr;
};

struct ConsumerEntry {
  std::string name() const { return report->tag(); }
  QueueRef queue() const { return {GroupId(report->shard()), QueueId(report->queue_id())}; }
  bool Is(const proto::QueueFigures::ActiveConsumer& address) const;

  ChannelEntry channel;
  const proto::ConsumerReport* report = nullptr;
};

// Narrows a query to the connections that consume from this queue, or from another that is added.
inline void AddQueueTo(proto::ClientsQuery& query, QueueRef queue) {
  query.add_queues(queue.shard.value());
  query.add_queues(queue.id.value());
}

// By the name of the connection.
std::vector<ConnectionEntry> ConnectionsIn(const ClusterView& view);
std::vector<ChannelEntry> ChannelsIn(const ClusterView& view);
std::vector<ConsumerEntry> ConsumersIn(const ClusterView& view);

// Each writes members into an open object.
void WriteConnection(JsonWriter& out, const ConnectionEntry& entry);
void WriteSession(JsonWriter& out, const proto::SessionReport& session);
void WriteChannel(JsonWriter& out, const ChannelEntry& entry);
// The view should have its queue, if that is a stream or has a single active consumer.
void WriteConsumer(JsonWriter& out, const ConsumerEntry& entry, const ClusterView& view);
// These two are in the form of /api/stream.
void WriteSubscription(JsonWriter& out, const ConsumerEntry& entry, const ClusterView& view);
void WriteStreamPublisher(JsonWriter& out, const ConnectionEntry& connection,
                          const proto::StreamPublisherReport& publisher);

}  // namespace quorate::management
