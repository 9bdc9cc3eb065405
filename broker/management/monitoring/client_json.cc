#include "broker/management/monitoring/client_json.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "broker/management/monitoring/figures.h"

namespace quorate::management {
namespace {

using proto::ConnectionReport;

std::string_view StateOf(const ConnectionReport& connection) {
  switch (connection.state()) {
    case ConnectionReport::BLOCKING:
      return "blocking";
    case ConnectionReport::BLOCKED:
      return "blocked";
    case ConnectionReport::FLOW:
      return "flow";
    default:
      return "running";
  }
}

std::string_view ProtocolOf(const ConnectionReport& connection) {
  if (!connection.protocol().empty()) return connection.protocol();
  if (connection.speaks_streams()) return "stream";
  return connection.speaks_amqp10() ? "AMQP 1-0" : "AMQP 0-9-1";
}

bool SpeaksMqtt(const ConnectionReport& connection) {
  return connection.protocol().find("MQTT") != std::string::npos;
}

// As in RabbitMQ, a connection of STOMP shows its one channel, and these two show none.
bool HasChannels(const ConnectionReport& connection) {
  return !connection.speaks_amqp10() && !SpeaksMqtt(connection);
}

void WriteLink(JsonWriter& out, const proto::SessionReport::Link& link) {
  constexpr std::array kSettleModes{"unsettled", "settled", "mixed"};
  out.Member("handle", link.handle());
  out.Member("link_name", LosslessText(link.name()));
  out.Member(link.is_incoming() ? "target_address" : "source_address",
             link.address().empty() ? std::nullopt : std::optional(LosslessText(link.address())));
  if (link.max_message_size() == 0) {
    out.Member("max_message_size", "unlimited");
  } else {
    out.Member("max_message_size", link.max_message_size());
  }
  out.Member("delivery_count", link.delivery_count());
  out.Member("credit", link.credit());
  if (link.is_incoming()) {
    out.Member("snd_settle_mode", kSettleModes[link.settle_mode() % kSettleModes.size()]);
    out.Member("unconfirmed_messages", link.unsettled());
    return;
  }
  out.Member("queue_name", link.queue());
  out.Member("send_settled", link.settle_mode() == 1);
  out.Member("unsettled_messages", link.unsettled());
  out.ArrayMember("filter", [&] {
    for (const fields::TableEntry& filter : fields::TableView(link.filters())) {
      out.Value([&] {
        out.Member("name", filter.name);
        out.Member("value", filter.value);
      });
    }
  });
}

double PerSecond(uint64_t change, uint64_t milliseconds) {
  return static_cast<double>(change) / std::max(1.0, static_cast<double>(milliseconds) / 1000);
}

void WritePeer(JsonWriter& out, const ConnectionReport& connection) {
  out.Member("peer_host", connection.peer_host());
  out.Member("peer_port", connection.peer_port());
}

void WriteOwner(JsonWriter& out, const ConnectionEntry& entry) {
  out.Member("node", entry.node);
  out.Member("user", entry.report->user());
  out.Member("vhost", entry.report->vhost());
}

std::string_view ActivityOf(const ConsumerEntry& entry, const ClusterView& view) {
  if (entry.report->has_group()) return entry.report->is_waiting() ? "waiting" : "single_active";
  const proto::QueueFigures* queue = view.FindQueue(entry.queue());
  if (queue == nullptr || !queue->has_active_consumer()) return "up";
  return entry.Is(queue->active_consumer()) ? "single_active" : "waiting";
}

// As in RabbitMQ, the offset is that of the last message that it was sent.
void WritePosition(JsonWriter& out, const ConsumerEntry& entry, const ClusterView& view) {
  const proto::ConsumerReport& consumer = *entry.report;
  out.Member("consumed", consumer.consumed());
  out.Member("offset", std::max<uint64_t>(consumer.offset(), 1) - 1);
  if (const proto::QueueFigures* stream = view.FindQueue(entry.queue())) {
    const uint64_t next = std::max(consumer.offset(), stream->first_offset());
    out.Member("offset_lag",
               consumer.is_waiting() ? 0 : std::max(stream->next_offset(), next) - next);
  }
}

void WriteStreamUse(JsonWriter& out, const ConnectionEntry& connection, std::string_view stream) {
  out.Member("queue", [&] {
    out.Member("name", stream);
    out.Member("vhost", connection.report->vhost());
  });
  out.Member("connection_details", [&] {
    out.Member("name", connection.name());
    WriteOwner(out, connection);
    WritePeer(out, *connection.report);
  });
}

}  // namespace

bool ConsumerEntry::Is(const proto::QueueFigures::ActiveConsumer& address) const {
  const ConnectionReport& connection = *channel.connection.report;
  return address.incarnation() == connection.incarnation() && address.loop() == connection.loop() &&
         address.id() == report->id();
}

std::string ChannelEntry::name() const {
  return Text(connection.report->name(), " (", report->number(), ")");
}

std::vector<ConnectionEntry> ConnectionsIn(const ClusterView& view) {
  std::vector<ConnectionEntry> entries;
  for (const ClusterView::Member& member : view.members()) {
    if (!member.answer) continue;
    for (const auto& report : member.answer->connections())
      entries.push_back({member.name, &report});
  }
  std::ranges::sort(entries, {}, [](const ConnectionEntry& entry) -> std::string_view {
    return entry.report->name();
  });
  return entries;
}

std::vector<ChannelEntry> ChannelsIn(const ClusterView& view) {
  std::vector<ChannelEntry> entries;
  for (const ConnectionEntry& connection : ConnectionsIn(view)) {
    if (!HasChannels(*connection.report)) continue;
    for (const auto& report : connection.report->channels())
      entries.push_back({connection, &report});
  }
  return entries;
}

std::vector<ConsumerEntry> ConsumersIn(const ClusterView& view) {
  std::vector<ConsumerEntry> entries;
  for (const ConnectionEntry& connection : ConnectionsIn(view)) {
    for (const auto& channel : connection.report->channels()) {
      for (const auto& report : channel.consumers())
        entries.push_back({{connection, &channel}, &report});
    }
    // As in RabbitMQ, they are on channel 0.
    for (const auto& report : connection.report->subscriptions())
      entries.push_back({{connection, &proto::ChannelReport::default_instance()}, &report});
  }
  return entries;
}

void WriteConnection(JsonWriter& out, const ConnectionEntry& entry) {
  const ConnectionReport& connection = *entry.report;
  const fields::TableView properties(connection.client_properties());
  out.Member("name", connection.name());
  if (const auto name = properties.Find("connection_name")) out.Member("user_provided_name", *name);
  WriteOwner(out, entry);
  out.Member("state", StateOf(connection));
  out.Member("type", "network");
  out.Member("protocol", ProtocolOf(connection));
  if (connection.speaks_amqp10())
    out.Member("container_id", LosslessText(connection.container_id()));
  out.Member("host", connection.host());
  out.Member("port", connection.port());
  WritePeer(out, connection);
  out.Member("auth_mechanism", connection.mechanism());
  out.Member("ssl", connection.has_tls());
  if (connection.has_tls()) {
    out.Member("ssl_protocol", connection.tls().protocol());
    out.Member("ssl_cipher", connection.tls().cipher());
    out.Member("peer_cert_subject", connection.tls().peer_subject());
    out.Member("peer_cert_issuer", connection.tls().peer_issuer());
  } else {
    for (const char* name : {"ssl_protocol", "ssl_cipher", "peer_cert_subject", "peer_cert_issuer"})
      out.Member(name, std::optional<std::string_view>());
  }
  out.Member("connected_at", connection.connected_at_ms());
  out.Member("timeout", connection.heartbeat_seconds());
  out.Member("frame_max", connection.frame_max());
  out.Member("channel_max", connection.channel_max());
  out.Member("channels", SpeaksMqtt(connection) ? 0 : connection.channel_count());
  out.Member("held_bytes", connection.held_bytes());
  out.Member("recv_oct", connection.bytes_received());
  out.Member("send_oct", connection.bytes_sent());
  for (const auto& [name, change] :
       {std::pair("recv_oct_details",
                  connection.bytes_received() - connection.earlier_bytes_received()),
        std::pair("send_oct_details", connection.bytes_sent() - connection.earlier_bytes_sent())}) {
    WriteRate(out, name,
              connection.earlier_ms() == 0 ? 0 : PerSecond(change, connection.earlier_ms()));
  }
  out.Member("client_properties", properties);
}

void WriteSession(JsonWriter& out, const proto::SessionReport& session) {
  out.Member("channel_number", session.channel());
  out.Member("handle_max", session.handle_max());
  out.Member("next_incoming_id", session.next_incoming_id());
  out.Member("incoming_window", session.incoming_window());
  out.Member("next_outgoing_id", session.next_outgoing_id());
  out.Member("remote_incoming_window", session.remote_incoming_window());
  out.Member("remote_outgoing_window", session.remote_outgoing_window());
  uint64_t unsettled = 0;
  for (const bool is_incoming : {true, false}) {
    out.ArrayMember(is_incoming ? "incoming_links" : "outgoing_links", [&] {
      for (const proto::SessionReport::Link& link : session.links()) {
        if (link.is_incoming() != is_incoming) continue;
        out.Value([&] { WriteLink(out, link); });
        unsettled += is_incoming ? 0 : link.unsettled();
      }
    });
  }
  out.Member("outgoing_unsettled_deliveries", unsettled);
}

void WriteChannel(JsonWriter& out, const ChannelEntry& entry) {
  const proto::ChannelReport& channel = *entry.report;
  const ConnectionReport& connection = *entry.connection.report;
  out.Member("name", entry.name());
  out.Member("number", channel.number());
  WriteOwner(out, entry.connection);
  out.Member("state", connection.state() == ConnectionReport::FLOW ? "flow" : "running");
  out.Member("connection_details", [&] {
    out.Member("name", connection.name());
    WritePeer(out, connection);
  });
  out.Member("confirm", channel.confirm());
  out.Member("transactional", channel.transactional());
  out.Member("prefetch_count", channel.prefetch());
  out.Member("global_prefetch_count", channel.global_prefetch());
  out.Member("consumer_count", channel.consumers_size());
  out.Member("messages_unacknowledged", channel.unacknowledged());
  out.Member("messages_unconfirmed", channel.unconfirmed());
  out.Member("messages_uncommitted", channel.uncommitted_messages());
  out.Member("acks_uncommitted", channel.uncommitted_acks());
  Figures figures = FiguresOf(channel.messages());
  const Figures earlier = FiguresOf(channel.earlier_messages());
  for (int i = 0; channel.earlier_ms() > 0 && i < figures.counts_size(); ++i) {
    const auto kind = static_cast<Figures::Kind>(i);
    Add(figures, kind, 0,
        PerSecond(CountOf(figures, kind) - CountOf(earlier, kind), channel.earlier_ms()));
  }
  WriteClientTraffic(out, figures);
}

void WriteConsumer(JsonWriter& out, const ConsumerEntry& entry, const ClusterView& view) {
  const proto::ConsumerReport& consumer = *entry.report;
  const ConnectionReport& connection = *entry.channel.connection.report;
  const std::string_view activity = ActivityOf(entry, view);
  out.Member("consumer_tag", consumer.tag());
  out.Member("queue", [&] {
    out.Member("name", consumer.queue());
    out.Member("vhost", connection.vhost());
  });
  out.Member("channel_details", [&] {
    // As for the stream protocol, there is no such channel.
    const uint32_t number = HasChannels(connection) ? entry.channel.report->number() : 0;
    out.Member("name", Text(connection.name(), " (", number, ")"));
    out.Member("number", number);
    out.Member("connection_name", connection.name());
    if (const auto name = fields::TableView(connection.client_properties()).Find("connection_name"))
      out.Member("user_provided_name", *name);
    if (const auto id = fields::TableView(connection.client_properties()).Find("client_id"))
      out.Member("client_id", *id);
    out.Member("protocol", ProtocolOf(connection));
    WriteOwner(out, entry.channel.connection);
    WritePeer(out, connection);
  });
  out.Member("ack_required", consumer.ack_required());
  out.Member("exclusive", consumer.exclusive());
  out.Member("active", activity != "waiting");
  out.Member("activity_status", activity);
  out.Member("prefetch_count", consumer.prefetch());
  if (consumer.timeout_ms() != 0) out.Member("consumer_timeout", consumer.timeout_ms());
  out.Member("arguments", fields::TableView(consumer.arguments()));
  if (consumer.has_offset()) WritePosition(out, entry, view);
}

void WriteSubscription(JsonWriter& out, const ConsumerEntry& entry, const ClusterView& view) {
  const proto::ConsumerReport& consumer = *entry.report;
  WriteStreamUse(out, entry.channel.connection, consumer.queue());
  out.Member("subscription_id", consumer.subscription());
  out.Member("credits", consumer.credit());
  WritePosition(out, entry, view);
  out.Member("active", !consumer.is_waiting());
  out.Member("activity_status", ActivityOf(entry, view));
  if (consumer.has_partition()) out.Member("partition_index", consumer.partition());
  out.Member("properties", fields::TableView(consumer.arguments()));
}

void WriteStreamPublisher(JsonWriter& out, const ConnectionEntry& connection,
                          const proto::StreamPublisherReport& publisher) {
  WriteStreamUse(out, connection, publisher.stream());
  out.Member("publisher_id", publisher.id());
  out.Member("reference", LosslessText(publisher.name()));
  out.Member("published", publisher.published());
  out.Member("confirmed", publisher.confirmed());
  out.Member("errored", publisher.refused());
}

}  // namespace quorate::management
