#include <array>

#include "broker/cli/rabbitmqctl/request.h"
#include "broker/management/json/cluster_report.h"

namespace quorate::cli::rabbitmqctl {
namespace {

// Empty if the HTTP API's check of that name passes.
std::string FindFault(Request& request, const std::string& path) {
  const management::HttpResponse response = request.Exchange("GET", path);
  if (response.status == 400) Fail(kUsage, management::ReasonOf(response.body));
  return response.status == 200 ? "" : management::ReasonOf(response.body);
}

void Check(Request& request, const std::string& path, const std::string& success) {
  if (const std::string fault = FindFault(request, path); !fault.empty()) Fail(kUnavailable, fault);
  request.Conclude(success);
}

void Ping(Request& request) {
  request.Announce("Will ping ", request.NodeName(),
                   ". This only checks if the OS process is running and answers.");
  request.Conclude("Ping succeeded");
}

template <bool kOnlyTells>
void CheckRunning(Request& request) {
  const Json node = request.DescribeNode();
  const std::string name = node.at("name");
  request.Announce(kOnlyTells ? Text("Asking node ", name, " for its status ...")
                              : Text("Checking if RabbitMQ is running on node ", name, " ..."));
  if (node.at("serving") == true)
    return request.Conclude(Text("RabbitMQ on node ", name, " is fully booted and running"),
                            {{"result", kOnlyTells ? Json(true) : Json("ok")}});
  const std::string fault =
      Text("RabbitMQ on node ", name,
           " is not running or has not fully booted yet (check with is_booting)");
  if (!kOnlyTells) Fail(kUnavailable, fault);
  request.Conclude(fault, {{"result", false}});
}

void TellBooting(Request& request) {
  const Json node = request.DescribeNode();
  const bool is_booting = node.at("serving") == false;
  request.Announce("Asking node ", Cell(node, "/name"), " for its boot status ...");
  request.Conclude(
      Text(
          "RabbitMQ on node ", Cell(node, "/name"),
          is_booting
              ? " is booting"
              : " is fully booted (check with is_running), stopped or has not started booting yet"),
      {{"result", is_booting}});
}

template <bool kOnlyLocal>
void CheckAlarms(Request& request) {
  const std::string node = request.NodeName();
  request.Announce("Asking node ", node, " to report any local resource alarms ...");
  Check(request, Path(kOnlyLocal ? "health/checks/local-alarms" : "health/checks/alarms"),
        Text("Node ", node, " reported no ",
             kOnlyLocal ? "local alarms" : "alarms, local or clusterwide"));
}

void TellAlarms(Request& request) {
  const std::string node = request.NodeName();
  request.Announce("Asking node ", node, " to report any known resource alarms ...");
  const std::string alarms = FindFault(request, Path("health/checks/alarms"));
  request.Conclude(
      alarms.empty() ? Text("Node ", node, " reported no alarms, local or clusterwide") : alarms,
      {{"result", "ok"},
       {"node", node},
       {"alarms", alarms.empty() ? Json::array() : Json::array({alarms})}});
}

void CheckVhosts(Request& request) {
  const std::string node = request.NodeName();
  request.Announce("Checking if all vhosts are running on node ", node, " ...");
  Check(request, Path("health/checks/virtual-hosts"),
        Text("Node ", node, " reported all vhosts as running"));
}

void CheckHealth(Request& request) {
  request.Announce("Checking health of node ", request.NodeName(), " ...");
  Check(request, Path("healthchecks/node"), "Health check passed");
}

template <bool kIsPort>
void CheckListener(Request& request) {
  const std::string node = request.NodeName();
  const std::string& wanted = request.words[0];
  request.Announce("Asking node ", node, " if there's an active listener ",
                   kIsPort ? "on port " : "for protocol ", wanted, " ...");
  Check(request,
        Path(kIsPort ? "health/checks/port-listener" : "health/checks/protocol-listener", {wanted}),
        Text("A listener for ", kIsPort ? "port " : "protocol ", wanted, " is running on node ",
             node, "."));
}

// A node binds every port as it starts, and then accepts on them whenever it is ready.
void CheckConnectivity(Request& request) {
  const std::string node = request.NodeName();
  request.Announce("Testing TCP connections to all active listeners on node ", node,
                   " using hostname resolution ...");
  Check(request, Path("health/checks/ready-to-serve-clients"),
        Text("Node ", node, " accepts connections on all its ports."));
}

void CheckCertificates(Request& request) {
  const std::string within = request.Option("within", "4");
  const std::string unit = request.Option("unit", "weeks");
  request.Announce("Checking certificate expiration for all certificates on node ",
                   request.NodeName(), " ...");
  Check(request, Path("health/checks/certificate-expiration", {within, unit}),
        Text("No certificates are expiring within ", within, " ", unit, "."));
}

constexpr auto kCheckCommands = std::to_array<Command>({
    {"ping", "", Ping},
    {"check_running", "", CheckRunning<false>},
    {"is_running", "", CheckRunning<true>},
    {"is_booting", "", TellBooting},
    {"check_local_alarms", "", CheckAlarms<true>},
    {"check_alarms", "", CheckAlarms<false>},
    {"alarms", "", TellAlarms},
    {"check_virtual_hosts", "", CheckVhosts},
    {"node_health_check", "", CheckHealth},
    {"check_port_listener", "PORT", CheckListener<true>},
    {"check_protocol_listener", "PROTOCOL", CheckListener<false>},
    {"check_port_connectivity", "", CheckConnectivity},
    {"check_certificate_expiration", "", CheckCertificates},
});

}  // namespace

std::span<const Command> CheckCommands() { return kCheckCommands; }

}  // namespace quorate::cli::rabbitmqctl
