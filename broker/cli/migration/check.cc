#include <algorithm>
#include <array>
#include <iostream>
#include <set>

#include "absl/strings/match.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/migration/steps.h"
#include "broker/cli/settings/client_ports.h"
#include "broker/cli/settings/values.h"
#include "broker/links/settings/bridge_names.h"

namespace quorate::cli::migration {

namespace {

// Somewhat less than a bridge fetches from a RabbitMQ that shares two cores with it.
constexpr uint64_t kMessagesPerSecond = 10'000;
constexpr uint64_t kBytesPerSecond = 50 << 20;

constexpr auto kServedListeners = std::to_array<std::string_view>(
    {"amqp", "amqp/ssl", "stream", "stream/ssl", "clustering", "clustering/ssl", "http", "https",
     "http/prometheus", "https/prometheus"});

struct Findings {
  uint64_t queues = 0;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  std::vector<std::string> differences;
};

void ReviewQueue(const Json& queue, Findings& findings) {
  const uint64_t messages = CountIn(queue, "messages");
  const std::string name = queue.at("name");
  if (IsSet(queue, "/exclusive") || name.starts_with(links::kBridgePrefix)) return;
  const auto note = [&](std::string_view text) {
    findings.differences.push_back(
        Text("queue '", name, "' in vhost '", Cell(queue, "/vhost"), "': ", text));
  };
  if (Cell(queue, "/type") == "stream")
    note(
        "it is a stream, which is copied and not bridged: its readers on Quorate see what 'migrate "
        "streams' has brought, and clients of the stream protocol can publish there only after "
        "finish");
  if (name.starts_with("amq.")) {
    if (messages > 0) note(Text("its ", messages, " messages stay in RabbitMQ"));
    return;
  }
  findings.queues += messages > 0 ? 1 : 0;
  findings.messages += messages;
  findings.bytes += CountIn(queue, "message_bytes");
  const auto setting = [&](std::string_view key) {
    const std::string argument = Cell(queue, Text("/arguments/x-", key).c_str());
    return argument.empty() ? Cell(queue, Text("/effective_policy_definition/", key).c_str())
                            : argument;
  };
  if (setting("overflow").starts_with("reject-publish"))
    note(
        "while it is full during the bridge, what Quorate's clients publish to this vhost waits, "
        "and is not refused");
  if (messages > 0 && !setting("message-ttl").empty())
    note("the time to live of its messages starts again when they move");
}

std::set<std::string> ProtocolsOf(const Json& listeners_or_clients) {
  std::set<std::string> protocols;
  for (const Json& each : listeners_or_clients) protocols.insert(Cell(each, "/protocol"));
  return protocols;
}

void ReviewListeners(const Json& theirs, const Json& ours, Findings& findings) {
  const std::set<std::string> open = ProtocolsOf(ours.at("listeners"));
  for (const std::string& protocol : ProtocolsOf(theirs.at("listeners"))) {
    if (open.contains(protocol) || std::ranges::count(kServedListeners, protocol) > 0) continue;
    const auto* port = std::ranges::find(kClientPorts, protocol, &ClientPort::api_name);
    findings.differences.push_back(
        Text("RabbitMQ listens for ", protocol,
             port == kClientPorts.end()
                 ? ", which Quorate does not serve"
                 : Text(", and this cluster does not: its clients can move once the nodes have --",
                        port->setting)));
  }
  const auto is_mqtt = [](const std::string& name) { return absl::StrContains(name, "mqtt"); };
  if (std::ranges::any_of(ProtocolsOf(theirs.at("listeners")), is_mqtt)) {
    findings.differences.emplace_back(
        "MQTT's retained messages and waiting wills do not move. The queues of its sessions "
        "(mqtt-subscription-*) and their bindings do, and clients resume from them");
  }
}

void ReviewServer(const Json& overview, const Json& definitions, Findings& findings) {
  if (Cell(overview, "/rabbitmq_version").starts_with("3.")) {
    findings.differences.emplace_back(
        "Quorate acts as RabbitMQ 4 does: a quorum queue has a delivery limit of 20 unless it sets "
        "one, and a message may have 16 MiB unless max-message-size is raised");
  }
  for (const Json& exchange : definitions.at("exchanges")) {
    if (exchange.at("type") != "x-delayed-message") continue;
    findings.differences.push_back(
        Text("exchange '", Cell(exchange, "/name"), "' in vhost '", Cell(exchange, "/vhost"),
             "': the messages that wait in it do not move, so finish after they are due"));
  }
}

void ShowCounts(const Json& definitions, const Json& report) {
  std::vector<Row> rows = {{"KIND", "IN RABBITMQ", "NEW TO QUORATE", "CHANGED"}};
  for (const char* kind : {"vhosts", "users", "permissions", "topic_permissions", "policies",
                           "parameters", "exchanges", "queues", "bindings"}) {
    if (definitions.at(kind).empty()) continue;
    rows.push_back({kind, Text(definitions.at(kind).size()),
                    Text(report.at("created").value(kind, 0)),
                    Text(report.at("changed").value(kind, 0))});
  }
  std::cout << FormatTable(rows);
}

}  // namespace

void Check(Migration& migration) {
  const Json overview = migration.rabbitmq.Ask("GET", "/api/overview");
  const Json definitions = DefinitionsToCopy(migration);
  const Json report = Import(migration.quorate, definitions, /*dry_run=*/true);
  const Json clients = migration.rabbitmq.Clients(migration.vhosts);
  Findings findings;
  ReviewServer(overview, definitions, findings);
  ReviewListeners(overview, migration.quorate.Ask("GET", "/api/overview"), findings);
  for (const std::string& vhost : migration.vhosts) {
    for (const Json& queue : migration.rabbitmq.Ask("GET", Path("queues", {vhost})))
      ReviewQueue(queue, findings);
  }
  for (const std::string& protocol : ProtocolsOf(clients)) {
    if (protocol == "AMQP 1-0") {
      findings.differences.emplace_back(
          "messages of AMQP 1.0 cross the bridge as AMQP 0-9-1, and keep only what that has a "
          "place for");
    } else if (protocol.ends_with("MQTT 5-0")) {
      findings.differences.push_back(
          Text("messages of ", protocol,
               " cross the bridge as AMQP 0-9-1, and keep only what that has a place for"));
    } else if (!protocol.empty() && !protocol.ends_with("0-9-1") && protocol != "stream" &&
               !absl::StrContains(protocol, "MQTT") && !absl::StrContains(protocol, "STOMP")) {
      findings.differences.push_back(Text("the clients that speak ", protocol, " cannot move"));
    }
  }
  for (const Json& text : report.at("skipped"))
    findings.differences.push_back("not copied: " + text.get<std::string>());
  for (const Json* source : {&definitions, &report}) {
    for (const Json& text : source->at("warnings")) findings.differences.push_back(text);
  }
  for (const Json& queue : report.at("endangered_queues")) {
    findings.differences.push_back(
        Text("queue '", Cell(queue, "/name"), "' in vhost '", Cell(queue, "/vhost"),
             "', which Quorate has already, gets tighter limits: ", queue.at("limits").dump()));
  }

  Say(Text("RabbitMQ ", Cell(overview, "/rabbitmq_version"), ", cluster ",
           Cell(overview, "/cluster_name")));
  std::cout << "\nWhat will move\n";
  ShowCounts(definitions, report);
  const uint64_t seconds =
      1 + std::max(findings.messages / kMessagesPerSecond, findings.bytes / kBytesPerSecond);
  std::cout << "\nBacklog\n";
  Say(Text(findings.messages, " messages (", FormatSize(findings.bytes), ") in ", findings.queues,
           " queues: about ", FormatDuration(std::chrono::seconds(seconds)), ", at ",
           kMessagesPerSecond, " messages or ", FormatSize(kBytesPerSecond), " a second"));
  std::cout << "\nClients of RabbitMQ\n" << (clients.empty() ? "None\n" : FormatClients(clients));
  std::cout << "\nWhat will act differently\n";
  for (const std::string& difference : findings.differences) Say("- " + difference);
  std::cout
      << "- docs/compatibility.md lists what differs for every cluster\n\nNothing was changed.\n";
}

}  // namespace quorate::cli::migration
