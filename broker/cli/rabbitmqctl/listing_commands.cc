#include <array>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "broker/cli/commands/answers.h"
#include "broker/cli/rabbitmqctl/rows.h"
#include "broker/management/http/target.h"

namespace quorate::cli::rabbitmqctl {
namespace {

// Where RabbitMQ has the id of an Erlang process, `pid` is the object's name.

constexpr RowStyle kStreamed{.is_streamed = true};

// An unknown virtual host has none.
Json ListIn(Request& request, const char* collection) {
  return request.Try("GET", Path(collection, {request.vhost()})).value_or(Json::array());
}

Json Where(Json rows, absl::FunctionRef<bool(const Json&)> keeps) {
  std::erase_if(rows.get_ref<Json::array_t&>(), [&](const Json& row) { return !keeps(row); });
  return rows;
}

void ListQueueRows(Request& request) {
  const Columns columns =
      ChooseColumns(request, "name messages",
                    "type durable auto_delete exclusive arguments policy operator_policy "
                    "effective_policy_definition pid owner_pid state leader members online "
                    "messages_ready messages_unacknowledged messages_delayed messages_persistent "
                    "messages_ram messages_ready_ram messages_unacknowledged_ram "
                    "message_bytes message_bytes_ready message_bytes_unacknowledged "
                    "message_bytes_persistent message_bytes_ram head_message_timestamp "
                    "consumers consumer_capacity consumer_utilisation memory "
                    "exclusive_consumer_pid exclusive_consumer_tag single_active_consumer_tag "
                    "disk_reads disk_writes slave_pids synchronised_slave_pids mirror_pids "
                    "synchronised_mirror_pids delivery_limit");
  request.Announce(
      "Timeout: ",
      absl::StrFormat(
          "%.1f", std::chrono::duration<double>(request.Timeout(std::chrono::minutes(1))).count()),
      " seconds ...");
  request.Announce("Listing queues for vhost ", request.vhost(), " ...");
  const Json own = request.Has("local") ? Json(request.NodeName()) : Json();
  Json queues = Where(ListIn(request, "queues"), [&](const Json& queue) {
    const bool is_up = queue.at("state") == "running";
    return (own.is_null() || queue.at("node") == own) && !request.Has(is_up ? "offline" : "online");
  });
  for (Json& queue : queues) queue["pid"] = queue.at("name");
  PrintRows(request, queues, columns, kStreamed);
}

void ListUnresponsiveQueues(Request& request) {
  const Columns columns = ChooseColumns(
      request, "name", "type durable auto_delete arguments state leader members online");
  request.Announce("Listing unresponsive queues for vhost ", request.vhost(), " ...");
  PrintRows(request,
            Where(ListIn(request, "queues"),
                  [](const Json& queue) { return queue.at("state") != "running"; }),
            columns, kStreamed);
}

void ListExchanges(Request& request) {
  const Columns columns =
      ChooseColumns(request, "name type", "durable auto_delete internal arguments policy");
  request.Announce("Listing exchanges for vhost ", request.vhost(), " ...");
  PrintRows(request, ListIn(request, "exchanges"), columns, kStreamed);
}

void ListBindings(Request& request) {
  const Columns columns = ChooseColumns(
      request, "source_name source_kind destination_name destination_kind routing_key arguments",
      "");
  request.Announce("Listing bindings for vhost ", request.vhost(), "...");
  Json bindings = ListIn(request, "bindings");
  for (Json& binding : bindings) {
    binding.update({{"source_name", binding.at("source")},
                    {"source_kind", "exchange"},
                    {"destination_name", binding.at("destination")},
                    {"destination_kind", binding.at("destination_type")}});
  }
  PrintRows(request, bindings, columns, kStreamed);
}

// "AMQP 0-9-1" is {0,9,1}, and "Web MQTT 5-0" is {Web MQTT,[5, 0]}.
Json ProtocolTuple(const std::string& protocol) {
  const size_t space = protocol.rfind(' ');
  if (space == std::string::npos) return protocol;
  Json version = Json::array();
  for (const absl::string_view part :
       absl::StrSplit(absl::string_view(protocol).substr(space + 1), absl::ByAnyChar("-."))) {
    if (int number = 0; absl::SimpleAtoi(part, &number)) version.push_back(number);
  }
  return protocol.starts_with("AMQP") ? version : Json::array({protocol.substr(0, space), version});
}

void ListConnections(Request& request) {
  const Columns columns =
      ChooseColumns(request, "user peer_host peer_port state",
                    "pid name node host port vhost channels protocol auth_mechanism timeout "
                    "frame_max channel_max client_properties connected_at "
                    "ssl ssl_protocol ssl_cipher ssl_key_exchange ssl_hash peer_cert_subject "
                    "peer_cert_issuer peer_cert_validity "
                    "recv_oct recv_cnt send_oct send_cnt send_pend user_provided_name");
  request.Announce("Listing connections ...");
  Json connections = request.Get(Path("connections"));
  for (Json& connection : connections)
    connection.update(
        {{"pid", connection.at("name")}, {"protocol", ProtocolTuple(connection.at("protocol"))}});
  PrintRows(request, connections, columns, kStreamed);
}

// Over TCP and WebSockets alike. `usual` are its columns unless the request names others.
void ListConnectionsOf(Request& request, const char* protocol, const char* usual) {
  const Columns columns = ChooseColumns(
      request, usual,
      "node host port peer_host peer_port user vhost protocol connection_state connected_at "
      "timeout ssl ssl_protocol ssl_cipher recv_oct send_oct");
  request.Announce("Listing ", protocol, " connections ...");
  Json connections = Where(request.Get(Path("connections")), [&](const Json& connection) {
    return absl::StrContains(Cell(connection, "/protocol"), protocol);
  });
  for (Json& connection : connections) {
    connection.update(
        {{"conn_name", connection.at("name")},
         {"connection_state", connection.at("state")},
         {"client_id", connection.at("client_properties").value("client_id", Json())}});
  }
  PrintRows(request, connections, columns, kStreamed);
}

void ListMqttConnections(Request& request) {
  ListConnectionsOf(request, "MQTT", "client_id conn_name");
}

void ListStompConnections(Request& request) { ListConnectionsOf(request, "STOMP", "conn_name"); }

void ListChannels(Request& request) {
  const Columns columns =
      ChooseColumns(request, "pid user consumer_count messages_unacknowledged",
                    "connection name number vhost state transactional confirm messages_uncommitted "
                    "acks_uncommitted messages_unconfirmed prefetch_count global_prefetch_count");
  request.Announce("Listing channels ...");
  Json channels = request.Get(Path("channels"));
  for (Json& channel : channels)
    channel.update(
        {{"pid", channel.at("name")}, {"connection", channel.at("connection_details").at("name")}});
  PrintRows(request, channels, columns, kStreamed);
}

void ListConsumers(Request& request) {
  const Columns columns = ChooseColumns(
      request, "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments",
      "activity_status");
  request.Announce("Listing consumers in vhost ", request.vhost(), " ...");
  Json consumers = ListIn(request, "consumers");
  for (Json& consumer : consumers) {
    consumer.update({{"queue_name", consumer.at("queue").at("name")},
                     {"channel_pid", consumer.at("channel_details").at("name")}});
  }
  PrintRows(request, consumers, columns, kStreamed);
}

bool Close(Request& request, const std::string& path) {
  return request
      .Try("DELETE", Text(path, "?reason=", management::PercentEncode(request.words.back())))
      .has_value();
}

void CloseConnection(Request& request) {
  request.Announce("Closing connection ", request.words[0], ", reason: ", request.words[1], "...");
  if (!Close(request, Path("connections", {request.words[0]})))
    Fail(kUnavailable,
         "There is no such connection. 'rabbitmqctl list_connections pid' lists them");
}

void CloseUserConnections(Request& request) {
  request.Announce("Closing connections of user ", request.words[0], ", reason: ", request.words[1],
                   "...");
  Close(request, Path("connections/username", {request.words[0]}));
}

// As in RabbitMQ, only those to one node.
void CloseAllConnections(Request& request) {
  const std::string node = request.NodeName();
  const bool everywhere = request.Has("global");
  const absl::StatusOr<uint64_t> limit = ParseNumber(request.Option("limit", "0"), 0, UINT32_MAX);
  if (!limit.ok()) Fail(kUsage, "--limit: ", limit.status().message());
  request.Announce(
      "Closing all connections ",
      everywhere ? Text("to node ", node, " (across all vhosts)") : "in vhost " + request.vhost(),
      ", reason: ", request.words[0], "...");
  uint64_t closed = 0;
  for (const Json& connection : request.Get(Path("connections?columns=name,node,vhost"))) {
    if (connection.at("node") != node || (!everywhere && connection.at("vhost") != request.vhost()))
      continue;
    if ((*limit == 0 || closed < *limit) &&
        Close(request, Path("connections", {connection.at("name").get<std::string>()})))
      ++closed;
  }
  request.Conclude(Text("Closed ", closed, " connections"));
}

constexpr auto kListingCommands = std::to_array<Command>({
    {"list_queues", "[COLUMN...]", ListQueueRows},
    {"list_unresponsive_queues", "[COLUMN...]", ListUnresponsiveQueues},
    {"list_exchanges", "[COLUMN...]", ListExchanges},
    {"list_bindings", "[COLUMN...]", ListBindings},
    {"list_connections", "[COLUMN...]", ListConnections},
    {"list_mqtt_connections", "[COLUMN...]", ListMqttConnections},
    {"list_stomp_connections", "[COLUMN...]", ListStompConnections},
    {"list_channels", "[COLUMN...]", ListChannels},
    {"list_consumers", "[COLUMN...]", ListConsumers},
    {"close_connection", "PID REASON", CloseConnection},
    {"close_all_user_connections", "USER REASON", CloseUserConnections},
    {"close_all_connections", "REASON", CloseAllConnections},
});

}  // namespace

std::span<const Command> ListingCommands() { return kListingCommands; }

}  // namespace quorate::cli::rabbitmqctl
