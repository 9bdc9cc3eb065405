#include <regex>

#include "absl/strings/numbers.h"
#include "broker/cli/rabbitmqctl/request.h"
#include "broker/cli/rabbitmqctl/rows.h"
#include "broker/cli/settings/values.h"

namespace quorate::cli::rabbitmqctl {

namespace {

std::string SuperStreamPath(const Request& request) {
  return Path("stream/super-streams", {request.vhost(), request.words[0]});
}

[[noreturn]] void FailOption(std::string_view option, std::string_view expected) {
  throw Failure(kUsage,
                Text("Error (argument validation): Invalid value for --", option, ", ", expected));
}

// The tool takes a duration of ISO 8601, where a stream has a number and a unit.
std::string AgeOf(const std::string& duration) {
  static const std::regex kDuration(
      R"(P(?:(\d{1,9})Y)?(?:(\d{1,9})M)?(?:(\d{1,9})W)?(?:(\d{1,9})D)?(?:T(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9})S)?)?)");
  constexpr uint64_t kDay = 86'400;
  constexpr std::array<uint64_t, 7> kSeconds{365 * kDay, 30 * kDay, 7 * kDay, kDay, 3600, 60, 1};
  constexpr size_t kLongestDuration = 80;
  std::smatch parts;
  uint64_t seconds = 0;
  if (duration.size() <= kLongestDuration && std::regex_match(duration, parts, kDuration)) {
    for (size_t i = 0; i < kSeconds.size(); ++i)
      seconds += parts[i + 1].matched ? kSeconds[i] * std::stoull(parts[i + 1]) : 0;
  }
  if (seconds == 0) FailOption("max-age", "the format must be ISO 8601, e.g. PT10M30S");
  return Text(seconds, "s");
}

void AddSuperStream(Request& request) {
  Json arguments = {{"x-queue-leader-locator", request.Option("leader-locator", "balanced")}};
  if (request.Has("max-age")) arguments["x-max-age"] = AgeOf(request.Option("max-age"));
  for (const char* name :
       {"max-length-bytes", "stream-max-segment-size-bytes", "initial-cluster-size"}) {
    if (!request.Has(name)) continue;
    const absl::StatusOr<uint64_t> number = ParseSize(request.Option(name), 0, INT64_MAX);
    if (!number.ok()) FailOption(name, FromAbsl(number.status().message()));
    arguments[Text("x-", name)] = *number;
  }
  Json body = {{"arguments", arguments}};
  if (request.Has("binding-keys")) body["binding-keys"] = request.Option("binding-keys");
  if (request.Has("partitions") || !request.Has("binding-keys"))
    body["partitions"] = request.Option("partitions", "3");

  request.Announce("Adding a super stream...");
  const management::HttpResponse response =
      request.Exchange("PUT", SuperStreamPath(request), body.dump());
  const std::string reason = management::ReasonOf(response.body);
  if (response.status == 409) Fail(kFailed, "{:reference_already_exists, ~c", Quoted(reason), "}");
  if (response.status != 201) Fail(kFailed, reason);
  request.Conclude(Text("Super stream ", request.words[0], " has been created"));
}

void RemoveSuperStream(Request& request) {
  request.Announce("Deleting a super stream...");
  if (!request.Try("DELETE", SuperStreamPath(request))) Fail(kFailed, "stream_not_found");
  request.Conclude(Text("Super stream ", request.words[0], " has been deleted"));
}

void PrintBoxed(Request& request, const Json& rows, const Columns& columns) {
  request.options.emplace("formatter", "pretty_table");
  PrintRows(request, rows, columns);
}

// Gives each row the members that the tool has other names for.
Json GetRenamed(Request& request, const std::string& path,
                std::initializer_list<std::pair<const char*, const char*>> names) {
  Json rows = request.Get(path);
  for (Json& row : rows) {
    for (const auto& [name, pointer] : names)
      row[name] = row.value(Json::json_pointer(pointer), Json());
  }
  return rows;
}

Json GetSubscriptions(Request& request) {
  return GetRenamed(request, Path("stream/consumers", {request.vhost()}),
                    {{"stream", "/queue/name"},
                     {"messages_consumed", "/consumed"},
                     {"connection_name", "/connection_details/name"},
                     {"node", "/connection_details/node"},
                     {"reference", "/properties/name"}});
}

void ListStreamConnections(Request& request) {
  const Columns columns =
      ChooseColumns(request, "node conn_name",
                    "port peer_port host peer_host ssl user vhost protocol auth_mechanism "
                    "connection_state client_properties connected_at heartbeat frame_max");
  request.Announce("Listing stream connections ...");
  PrintBoxed(
      request,
      GetRenamed(
          request, Path("stream/connections"),
          {{"conn_name", "/name"}, {"connection_state", "/state"}, {"heartbeat", "/timeout"}}),
      columns);
}

void ListStreamConsumers(Request& request) {
  const Columns columns = ChooseColumns(request,
                                        "subscription_id stream messages_consumed offset "
                                        "offset_lag credits active activity_status properties",
                                        "node");
  request.Announce("Listing stream consumers ...");
  PrintBoxed(request, GetSubscriptions(request), columns);
}

void ListStreamPublishers(Request& request) {
  const Columns columns = ChooseColumns(
      request,
      "publisher_id stream reference messages_published messages_confirmed messages_errored",
      "node");
  request.Announce("Listing stream publishers ...");
  PrintBoxed(request,
             GetRenamed(request, Path("stream/publishers", {request.vhost()}),
                        {{"stream", "/queue/name"},
                         {"messages_published", "/published"},
                         {"messages_confirmed", "/confirmed"},
                         {"messages_errored", "/errored"},
                         {"node", "/connection_details/node"}}),
             columns);
}

void ListConsumerGroups(Request& request) {
  const Columns columns = ChooseColumns(request, "stream reference partition_index consumers", "");
  request.Announce("Listing stream consumer groups ...");
  std::map<std::pair<std::string, std::string>, Json> groups;
  for (const Json& member : GetSubscriptions(request)) {
    if (member.at("activity_status") == "up") continue;
    Json& group = groups.try_emplace({Cell(member, "/stream"), Cell(member, "/reference")}, member)
                      .first->second;
    group["partition_index"] = member.value("partition_index", -1);
    group["consumers"] = group.value("consumers", 0) + 1;
  }
  Json rows = Json::array();
  for (const auto& [key, group] : groups) rows.push_back(group);
  PrintBoxed(request, rows, columns);
}

void ListGroupConsumers(Request& request) {
  if (!request.Has("stream") || !request.Has("reference"))
    throw Failure(kUsage, "Error (argument validation): it needs --stream and --reference.");
  const Columns columns = ChooseColumns(request, "subscription_id connection_name state", "");
  request.Announce("Listing group consumers ...");
  Json rows = Json::array();
  for (Json& member : GetSubscriptions(request)) {
    if (member.at("activity_status") == "up" || member.at("stream") != request.Option("stream") ||
        member.at("reference") != request.Option("reference"))
      continue;
    member["state"] = member.at("active") == true ? "active (connected)" : "waiting (connected)";
    rows.push_back(member);
  }
  if (rows.empty()) Fail(kUnavailable, "The group does not exist");
  PrintBoxed(request, rows, columns);
}

void ListTracking(Request& request) {
  request.Announce("Listing tracking information for stream ", request.words[0], " ...");
  const std::optional<Json> tracking =
      request.Try("GET", Path("stream", {request.vhost(), request.words[0], "tracking"}));
  if (!tracking) Fail(kUnavailable, "The stream does not exist.");
  Json rows = Json::array();
  for (const auto& [type, other] : {std::pair("writer", "offset"), std::pair("offset", "writer")}) {
    if (request.Has(other)) continue;
    for (const auto& entry : tracking->at(Text(type, "s")).items())
      rows.push_back({{"type", type}, {"name", entry.key()}, {"tracking_value", entry.value()}});
  }
  PrintBoxed(request, rows, {"type", "name", "tracking_value"});
}

// Every replica has what is committed, so the figures are the stream's own.
void ShowStream(Request& request) {
  request.Announce("Status of stream ", request.words[0], " on node ", request.NodeName(), " ...");
  const std::optional<Json> stream =
      request.Try("GET", Path("queues", {request.vhost(), request.words[0]}));
  if (!stream || stream->at("type") != "stream")
    throw Failure(kBadData, "Object (queue, stream, exchange, etc) was not found");
  const int64_t last = stream->value("next_offset", int64_t{0}) - 1;
  Json rows = Json::array();
  for (const Json& replica :
       request.Get(Path("queues/quorum", {request.vhost(), request.words[0], "status"}))) {
    const Json& node = replica.at("Node Name");
    rows.push_back({{"role", node == stream->at("leader") ? "writer" : "replica"},
                    {"node", node},
                    {"epoch", replica.value("Term", Json())},
                    {"offset", last},
                    {"committed_offset", last},
                    {"first_offset", stream->value("first_offset", Json())},
                    {"readers", std::ranges::count(stream->at("consumer_details"), node,
                                                   [](const Json& each) {
                                                     return each.at("channel_details").at("node");
                                                   })},
                    {"segments", stream->value("segments", Json())}});
  }
  PrintBoxed(request, rows,
             {"role", "node", "epoch", "offset", "committed_offset", "first_offset", "readers",
              "segments"});
}

constexpr auto kStreamCommands = std::to_array<Command>({
    {"add_super_stream", "NAME", AddSuperStream},
    {"delete_super_stream", "NAME", RemoveSuperStream},
    {"stream_status", "STREAM", ShowStream},
    {"list_stream_connections", "[COLUMN...]", ListStreamConnections},
    {"list_stream_consumers", "[COLUMN...]", ListStreamConsumers},
    {"list_stream_publishers", "[COLUMN...]", ListStreamPublishers},
    {"list_stream_consumer_groups", "[COLUMN...]", ListConsumerGroups},
    {"list_stream_group_consumers", "[COLUMN...]", ListGroupConsumers},
    {"list_stream_tracking", "STREAM", ListTracking},
});

}  // namespace

std::span<const Command> StreamCommands() { return kStreamCommands; }

}  // namespace quorate::cli::rabbitmqctl
