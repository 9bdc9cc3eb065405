#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "broker/auth/pattern.h"
#include "broker/cluster/context/status.h"
#include "broker/management/routes/routes.h"
#include "broker/session/census.h"
#include "broker/session/connection.h"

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
  if (!listens) return Verdict(Text("No active listener on port ", port));
  return ObjectResponse([&](JsonWriter& out) {
    out.Member("status", "ok");
    out.Member("port", port);
  });
}

std::string_view CanonicalProtocol(std::string_view name) {
  constexpr auto kAliases = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"amqp091", "amqp"},
      {"amqp0-9-1", "amqp"},
      {"amqp0.9.1", "amqp"},
      {"amqps", "amqp/ssl"},
      {"management", "http"},
      {"prometheus", "http/prometheus"},
      {"mqtts", "mqtt/ssl"},
      {"stomps", "stomp/ssl"},
      {"web-mqtt", "http/web-mqtt"},
      {"web_mqtt", "http/web-mqtt"},
      {"web-mqtt/ssl", "https/web-mqtt"},
      {"web_mqtt/ssl", "https/web-mqtt"},
      {"web-stomp", "http/web-stomp"},
      {"web_stomp", "http/web-stomp"},
      {"web-stomp/ssl", "https/web-stomp"},
      {"web_stomp/ssl", "https/web-stomp"},
  });
  for (const auto& [alias, canonical] : kAliases) {
    if (name == alias) return canonical;
  }
  return name;
}

Outcome CheckProtocols(Call& call) {
  const std::vector<std::string> protocols =
      absl::StrSplit(absl::AsciiStrToLower(call["protocols"]), ',');
  for (const std::string& protocol : protocols) {
    if (std::ranges::count(call.broker().identity.listeners, CanonicalProtocol(protocol),
                           &ListenerInfo::protocol) == 0) {
      return Verdict(Text("No active listener for ", protocol));
    }
  }
  return ObjectResponse([&](JsonWriter& out) {
    out.Member("status", "ok");
    out.Member("protocols", protocols);
  });
}

Outcome CheckCertificates(Call& call) {
  constexpr auto kDays = std::to_array<std::pair<std::string_view, int>>(
      {{"days", 1}, {"weeks", 7}, {"months", 30}, {"years", 365}});
  const auto* unit = std::ranges::find(kDays, absl::AsciiStrToLower(call["unit"]),
                                       [](const auto& entry) { return entry.first; });
  uint32_t within = 0;
  if (!absl::SimpleAtoi(call["within"], &within) || within > UINT16_MAX)
    return BadRequest("the time must be a whole number");
  if (unit == kDays.end()) return BadRequest("the unit must be days, weeks, months or years");
  const WallTime expiry = call.broker().resources().certificate_expiry;
  const bool expires =
      expiry != WallTime() &&
      expiry <= call.broker().node.WallNow() + std::chrono::days(within * unit->second);
  return Verdict(expires ? "Certificates expiring" : "");
}

Outcome CheckConnectionLimit(Call& call) {
  const session::LoopClients& clients = call.broker().clients;
  return Verdict(clients.census().CountConnections() < session::MaxConnections(clients.options())
                     ? ""
                     : "node connection limit is reached");
}

Outcome CheckClusterSize(Call& call) {
  call.broker().node.Describe([held = call.shared_from_this()](const ClusterStatus& status) {
    const bool is_whole =
        !status.members.empty() && std::ranges::all_of(status.members, &MemberStatus::reachable);
    held->Answer(Verdict(is_whole ? "" : "not every member of the cluster is running"));
  });
  return kLater;
}

Outcome CheckNamedNode(Call& call) {
  call.broker().node.Describe([held = call.shared_from_this()](const ClusterStatus& status) {
    const auto member = std::ranges::find(status.members, (*held)["name"], &MemberStatus::name);
    held->Answer(member == status.members.end() ? NoSuchObject()
                                                : Verdict(member->reachable ? "" : "nodedown"));
  });
  return kLater;
}

// It only looks at the queues of the shards that lack a leader.
HttpResponse FindLeaderless(const Call& call, const ClusterStatus& status,
                            const auth::Pattern& pattern) {
  const std::string* vhost = call.Find("vhost");
  for (const cluster::GroupStatus& group : status.groups) {
    for (const QueueRef ref :
         group.leader.empty() ? call.topology().QueuesOf(group.id) : std::vector<QueueRef>()) {
      const catalog::Queue& queue = *call.topology().FindQueue(ref);
      if ((queue.hidden() && !queue.is_registry()) ||
          (vhost != nullptr ? *vhost != queue.vhost() : !call.caller().MaySee(queue.vhost())) ||
          !pattern.Matches(queue.name))
        continue;
      if (queue.is_registry()) {
        return Verdict(Text("The MQTT sessions and retained messages of vhost '", queue.vhost(),
                            "' have no elected leader"));
      }
      return Verdict(Text("Detected quorum queues without an elected leader, such as ",
                          catalog::Resource::OfQueue(queue.vhost(), queue.name).ToText()));
    }
  }
  return Verdict("");
}

Outcome CheckLeaders(Call& call) {
  absl::StatusOr<auth::Pattern> pattern =
      auth::Pattern::Compile(call.Find("pattern") != nullptr ? call["pattern"] : ".*");
  if (!pattern.ok()) return BadRequest(pattern.status());
  call.broker().node.Describe(
      [held = call.shared_from_this(), pattern = *std::move(pattern)](ClusterStatus status) {
        held->broker().gateway.loop().Post([held, pattern, status = std::move(status)] {
          held->Answer(FindLeaderless(*held, status, pattern));
        });
      });
  return kLater;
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
    Check("healthchecks/node/{name}", CheckNamedNode),
    Check("health/checks/metadata-store/initialized/with-data", CheckServing),
    Check("health/checks/certificate-expiration/{within}/{unit}", CheckCertificates),
    Check("health/checks/below-node-connection-limit", CheckConnectionLimit),
    Check("health/checks/reached-target-cluster-size", CheckClusterSize),
    Check("health/checks/quorum-queues-without-elected-leaders/all-vhosts", CheckLeaders),
    Check("health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}",
          CheckLeaders),
    Check("health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}", CheckLeaders),
    Check("health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}",
          CheckLeaders),
    {"GET", "aliveness-test/{vhost}", Role::kManagement, CheckServing},
});

}  // namespace

std::span<const Route> HealthRoutes() { return kHealthRoutes; }

}  // namespace quorate::management
