#include <algorithm>
#include <array>
#include <iostream>
#include <thread>

#include "absl/strings/str_format.h"
#include "broker/cli/commands/cluster_commands.h"
#include "broker/cli/rabbitmqctl/rows.h"
#include "broker/management/json/cluster_report.h"

namespace quorate::cli::rabbitmqctl {
namespace {

constexpr Duration kPollPeriod{200};

// `find_obstacle` gives nothing once the wait is over. Until then the node may be unreachable.
void Await(Request& request, Duration usual, absl::FunctionRef<std::string()> find_obstacle) {
  const auto deadline = std::chrono::steady_clock::now() + request.Timeout(usual);
  for (;; std::this_thread::sleep_for(kPollPeriod)) {
    std::string obstacle;
    try {
      obstacle = find_obstacle();
    } catch (const Failure& failure) {
      if (failure.status != kUnavailable) throw;
      obstacle = failure.what();
      request.Forget();
    }
    if (obstacle.empty()) return;
    if (std::chrono::steady_clock::now() >= deadline)
      Fail(kTimedOut, "The operation timed out: ", obstacle);
  }
}

void AwaitStartup(Request& request) {
  Await(request, std::chrono::minutes(5), [&]() -> std::string {
    return request.DescribeNode().at("serving") ? "" : "the node has not reached its cluster";
  });
}

void AwaitOnlineNodes(Request& request) {
  constexpr Duration kUsual = std::chrono::minutes(5);
  const absl::StatusOr<uint64_t> wanted = ParseNumber(request.words[0], 0, UINT16_MAX);
  if (!wanted.ok()) Fail(kUsage, wanted.status().message());
  request.Announce("Will wait for at least ", *wanted, " nodes to join the cluster of ",
                   request.NodeName(), ". Timeout: ", request.Timeout(kUsual).count() / 1000,
                   " seconds.");
  Await(request, kUsual, [&]() -> std::string {
    const Json nodes = request.Get(Path("nodes?columns=running"));
    const auto online =
        std::ranges::count_if(nodes, [](const Json& node) { return node.at("running") == true; });
    return std::cmp_greater_equal(online, *wanted) ? "" : Text(online, " nodes are online");
  });
}

bool IsAlone(Request& request) { return request.Get(Path("cluster")).at("members").size() == 1; }

std::string FindQuorumRisk(Request& request) {
  const management::HttpResponse response =
      request.Exchange("GET", Path("health/checks/node-is-quorum-critical"));
  return response.status == 200 ? "" : management::ReasonOf(response.body);
}

void CheckQuorum(Request& request) {
  const std::string node = request.NodeName();
  request.Announce("Checking if node ", node, " is critical for quorum of any queues/streams ...");
  if (IsAlone(request))
    return request.Conclude(
        Text("Node ", node,
             " seems to be the only one in a single node cluster, the check does not apply"));
  if (const std::string risk = FindQuorumRisk(request); !risk.empty()) Fail(kUnavailable, risk);
  request.Conclude(Text("Node ", node, " reported no queues/streams with minimum quorum"));
}

void AwaitQuorum(Request& request) {
  constexpr Duration kUsual = std::chrono::minutes(2);
  request.DescribeNode();
  request.Announce(
      "Will wait for a quorum + 1 of nodes to be online for all quorum queues and streams for ",
      request.Timeout(kUsual).count() / 1000, " seconds...");
  if (IsAlone(request))
    return request.Conclude(
        "Target node seems to be the only one in a single node cluster, the command does not "
        "apply");
  Await(request, kUsual, [&] { return FindQuorumRisk(request); });
}

void Drain(Request& request) {
  request.Announce("Will put node ", request.NodeName(),
                   " into maintenance mode. The node will no longer serve any client traffic!");
  request.Ask("POST", Path("node/drain"));
}

void Revive(Request& request) {
  request.Announce("Will put node ", request.NodeName(),
                   " back into regular operating mode. The node will again serve client traffic "
                   "and host primary queue replicas.");
  request.Ask("POST", Path("node/revive"));
}

void Section(std::string_view title) { std::cout << "\n" << title << "\n\n"; }

std::string Gigabytes(const Json& bytes) {
  return absl::StrFormat("%.4f gb", bytes.get<double>() / 1e9);
}

Json AlarmsOf(const Json& node) {
  Json alarms = Json::array();
  for (const auto& [member, resource] :
       {std::pair("mem_alarm", "memory"), std::pair("disk_free_alarm", "disk")}) {
    if (node.value(member, false))
      alarms.push_back(
          {{"type", "resource_limit"}, {"resource", resource}, {"node", node.at("name")}});
  }
  return alarms;
}

void PrintAlarms(const Json& alarms) {
  Section("Alarms");
  if (alarms.empty()) Request::Write("(none)");
  for (const Json& alarm : alarms) {
    Request::Write(Text(alarm.at("resource") == "memory" ? "Memory" : "Free disk space",
                        " alarm on node ", Cell(alarm, "/node")));
  }
}

void PrintListeners(const Json& listeners) {
  for (const Json& listener : listeners) {
    Request::Write(Text("Interface: ", Cell(listener, "/interface"), ", port: ",
                        Cell(listener, "/port"), ", protocol: ", Cell(listener, "/protocol")));
  }
}

void ListListeners(Request& request) {
  const Json node = request.DescribeNode();
  request.Announce("Asking node ", Cell(node, "/name"), " to report its protocol listeners ...");
  if (!request.as_json()) return PrintListeners(node.at("listeners"));
  request.Conclude(
      "", {{"result", "ok"}, {"node", node.at("name")}, {"listeners", node.at("listeners")}});
}

void ShowNodeStatus(Request& request) {
  const Json own = request.DescribeNode();
  const std::string name = own.at("name");
  request.Announce("Status of node ", name, " ...");
  const Json node = request.Get(Path("nodes", {name}));
  const uint64_t uptime = node.at("uptime").get<uint64_t>() / 1000;
  if (request.as_json()) {
    return request.Conclude(
        "", {{"product_name", "Quorate"},
             {"product_version", node.at("product_version")},
             {"rabbitmq_version", own.at("rabbitmq_version")},
             {"os", "Linux"},
             {"pid", ParseArgument(node.at("os_pid"))},
             {"uptime", uptime},
             {"is_under_maintenance", own.at("being_drained")},
             {"alarms", AlarmsOf(node)},
             {"listeners", own.at("listeners")},
             {"memory", {{"total", {{"rss", node.at("mem_used")}}}}},
             {"vm_memory_high_watermark_limit", node.at("mem_limit")},
             {"disk_free", node.at("disk_free")},
             {"disk_free_limit", node.at("disk_free_limit")},
             {"file_descriptors",
              {{"total_used", node.at("fd_used")}, {"total_limit", node.at("fd_total")}}}});
  }
  std::cout << "Runtime\n\nOS PID: " << Cell(node, "/os_pid")
            << "\nOS: Linux\nUptime (seconds): " << uptime
            << "\nIs under maintenance?: " << own.at("being_drained")
            << "\nProduct name: Quorate\nProduct version: " << Cell(node, "/product_version")
            << "\nRabbitMQ version: " << Cell(own, "/rabbitmq_version") << "\nNode name: " << name
            << "\n";
  PrintAlarms(AlarmsOf(node));
  Section("Memory");
  std::cout << "Total memory used: " << Gigabytes(node.at("mem_used"))
            << "\nMemory high watermark setting: " << Gigabytes(node.at("mem_limit")) << "\n";
  Section("File Descriptors");
  std::cout << "Total: " << node.at("fd_used") << ", limit: " << node.at("fd_total") << "\n";
  Section("Free Disk Space");
  std::cout << "Low free disk space watermark: " << Gigabytes(node.at("disk_free_limit"))
            << "\nFree disk space: " << Gigabytes(node.at("disk_free")) << "\n";
  Section("Listeners");
  PrintListeners(own.at("listeners"));
}

void ShowCluster(Request& request) {
  request.Announce("Cluster status of node ", Cell(request.Get(Path("node")), "/name"), " ...");
  Json status = {{"cluster_name", request.Get(Path("cluster-name")).at("name")},
                 {"disk_nodes", Json::array()},
                 {"ram_nodes", Json::array()},
                 {"running_nodes", Json::array()},
                 {"alarms", Json::array()},
                 {"partitions", Json::object()},
                 {"maintenance_status", Json::object()}};
  for (const Json& node : request.Get(Path("nodes"))) {
    status["disk_nodes"].push_back(node.at("name"));
    if (node.at("running") == false) continue;
    status["running_nodes"].push_back(node.at("name"));
    status["maintenance_status"][Cell(node, "/name")] =
        node.value("being_drained", false) ? "under maintenance" : "not under maintenance";
    for (const Json& alarm : AlarmsOf(node)) status["alarms"].push_back(alarm);
  }
  if (request.as_json()) return request.Conclude("", status);
  std::cout << "Basics\n\n";
  Request::Write("Cluster name: " + Cell(status, "/cluster_name"));
  for (const auto& [title, member] :
       {std::pair("Disk Nodes", "disk_nodes"), std::pair("Running Nodes", "running_nodes")}) {
    Section(title);
    for (const Json& name : status.at(member)) Request::Write(name.get<std::string>());
  }
  Section("Maintenance status");
  for (const auto& [name, state] : status.at("maintenance_status").items())
    Request::Write(Text("Node: ", name, ", status: ", state.get<std::string>()));
  PrintAlarms(status.at("alarms"));
  Section("Network Partitions");
  Request::Write("(none)");
}

void ForgetNode(Request& request) {
  request.Announce("Removing node ", request.words[0], " from the cluster");
  if (const absl::Status done =
          RemoveMembers(request.api(), request.words, /*wait=*/true, std::cout);
      !done.ok())
    Fail(kUnavailable, done.message());
}

void ShowServerVersion(Request& request) {
  const Json node = request.DescribeNode();
  request.Announce("Asking node ", Cell(node, "/name"), " for its RabbitMQ version...");
  request.Conclude(
      node.at("rabbitmq_version"),
      {{"result", "ok"}, {"node", node.at("name")}, {"value", node.at("rabbitmq_version")}});
}

void ShowMemory(Request& request) {
  const std::string name = request.NodeName();
  request.Announce("Reporting memory breakdown on node ", name, "...");
  const Json memory = request.Get(Path("nodes", {name, "memory"})).at("memory");
  request.Conclude("total: " + Gigabytes(memory.at("total").at("rss")), memory);
}

void ListFeatureFlags(Request& request) {
  const Columns columns =
      ChooseColumns(request, "name state", "stability provided_by desc doc_url");
  request.Announce("Listing feature flags ...");
  PrintRows(request, request.Get(Path("feature-flags")), columns);
}

void EnableFeatureFlag(Request& request) {
  const std::string& name = request.words[0];
  request.Announce(name == "all" ? "Enabling all feature flags ..."
                                 : Text("Enabling feature flag ", Quoted(name), " ..."));
  const Json flags = request.Get(Path("feature-flags"));
  if (name == "all" ||
      std::ranges::any_of(flags, [&](const Json& flag) { return flag.at("name") == name; }))
    return;
  Fail(kUsage, "This feature flag is not supported by node ",
       Cell(request.Get(Path("node")), "/name"));
}

constexpr auto kNodeCommands = std::to_array<Command>({
    {"await_startup", "", AwaitStartup},
    {"wait", "[PID-FILE]", AwaitStartup},
    {"await_online_nodes", "COUNT", AwaitOnlineNodes},
    {"check_if_node_is_quorum_critical", "", CheckQuorum},
    {"await_online_quorum_plus_one", "", AwaitQuorum},
    {"await_online_synchronized_mirror", "", AwaitQuorum},
    {"drain", "", Drain},
    {"revive", "", Revive},
    {"status", "", ShowNodeStatus},
    {"cluster_status", "", ShowCluster},
    {"forget_cluster_node", "NODE", ForgetNode},
    {"listeners", "", ListListeners},
    {"server_version", "", ShowServerVersion},
    {"memory_breakdown", "", ShowMemory},
    {"list_feature_flags", "[COLUMN...]", ListFeatureFlags},
    {"enable_feature_flag", "FLAG", EnableFeatureFlag},
});

}  // namespace

std::span<const Command> NodeCommands() { return kNodeCommands; }

}  // namespace quorate::cli::rabbitmqctl
