#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "broker/cluster/context/status.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

using cluster::ClusterStatus;
using cluster::MemberStatus;

// `fault` is empty if the check passes.
HttpResponse Verdict(std::string_view fault) {
  return ObjectResponse(
      [&](JsonWriter& out) {
        out.Member("status", fault.empty() ? "ok" : "failed");
        if (!fault.empty()) out.Member("reason", fault);
      },
      fault.empty() ? 200 : 503);
}

Outcome CheckQuorum(Call& call) {
  call.broker().node.Inspect([held = call.shared_from_this()](const ClusterStatus& status) {
    held->Answer(Verdict(cluster::FindGroupsAtRisk(status, held->broker().identity.name)));
  });
  return kLater;
}

template <bool kOnlyHere>
Outcome CheckAlarms(Call& call) {
  call.broker().node.Describe([held = call.shared_from_this()](const ClusterStatus& status) {
    const std::string& self = held->broker().identity.name;
    std::vector<std::string> alarms;
    for (const MemberStatus& member : status.members) {
      if (member.alarm.empty() || (kOnlyHere && member.name != self)) continue;
      alarms.push_back(Text(member.name, " is ", member.alarm));
    }
    held->Answer(Verdict(absl::StrJoin(alarms, "; ")));
  });
  return kLater;
}

Outcome CheckServing(Call& call) {
  return Verdict(call.broker().serving() ? "" : "this node is out of touch with the cluster");
}

Outcome CheckReady(Call& call) {
  return Verdict(call.broker().ready() ? "" : "this node is not ready");
}

Outcome CheckPort(Call& call) {
  uint32_t port = 0;
  if (!absl::SimpleAtoi(call["port"], &port)) return BadRequest("the port must be a number");
  const bool listens =
      std::ranges::any_of(call.broker().identity.listeners,
                          [&](const ListenerInfo& listener) { return listener.port == port; });
  return Verdict(listens ? "" : Text("No active listener on port ", port));
}

std::string_view CanonicalProtocol(std::string_view name) {
  if (name == "amqp091" || name == "amqp0-9-1" || name == "amqp0.9.1") return "amqp";
  if (name == "amqps") return "amqp/ssl";
  if (name == "management") return "http";
  if (name == "prometheus") return "http/prometheus";
  return name;
}

Outcome CheckProtocols(Call& call) {
  const std::string protocols = absl::AsciiStrToLower(call["protocols"]);
  for (const absl::string_view protocol : absl::StrSplit(protocols, ',')) {
    if (std::ranges::count(call.broker().identity.listeners, CanonicalProtocol(FromAbsl(protocol)),
                           &ListenerInfo::protocol) == 0) {
      return Verdict(Text("No active listener for ", protocol));
    }
  }
  return Verdict("");
}

constexpr Route Check(std::string_view path, Outcome (*handler)(Call&)) {
  return AboutNode({"GET", path, Role::kManagement, handler});
}

constexpr auto kHealthRoutes = std::to_array<Route>({
    Check("health/checks/alarms", CheckAlarms<false>),
    Check("health/checks/local-alarms", CheckAlarms<true>),
    Check("health/checks/node-is-quorum-critical", CheckQuorum),
    Check("health/checks/virtual-hosts", CheckServing),
    Check("health/checks/metadata-store/initialized", CheckServing),
    Check("health/checks/is-in-service", CheckReady),
    Check("health/checks/ready-to-serve-clients", CheckReady),
    Check("health/checks/port-listener/{port}", CheckPort),
    Check("health/checks/protocol-listener/{protocols}", CheckProtocols),
    Check("healthchecks/node", CheckServing),
    {"GET", "aliveness-test/{vhost}", Role::kManagement, CheckServing},
});

}  // namespace

std::span<const Route> HealthRoutes() { return kHealthRoutes; }

}  // namespace quorate::management
