#include <algorithm>
#include <array>

#include "broker/management/routes/routes.h"

// The node that answers, and what RabbitMQ's API says of single nodes.

namespace quorate::management {
namespace {

// It costs next to nothing, and so suits probes.
Outcome ShowOwnNode(Call& call) {
  const Broker& broker = call.broker();
  return call.Show([&](JsonWriter& out) {
    out.Member("name", broker.identity.name);
    out.Member("rabbitmq_version", session::kRabbitMqVersion);
    out.Member("serving", broker.serving());
    out.Member("ready", broker.ready());
    out.Member("being_drained", broker.all_clients.is_drained());
    out.ArrayMember("listeners", [&] {
      for (const ListenerInfo& listener : broker.identity.listeners) {
        out.Value([&] {
          out.Member("node", broker.identity.name);
          out.Member("interface", listener.host);
          out.Member("port", listener.port);
          out.Member("protocol", listener.protocol);
        });
      }
    });
  });
}

template <bool kDrained>
Outcome SetDrained(Call& call) {
  call.broker().all_clients.SetDrained(kDrained, [held = call.shared_from_this()] {
    held->broker().node.SetDrained(kDrained, [held] { held->Answer(Done()); });
  });
  return kLater;
}

// There are no Erlang processes or tables to divide it among.
template <bool kIsRelative>
Outcome ShowMemory(Call& call) {
  return call.Survey({}, [&call](const ClusterView& view) {
    const auto member = std::ranges::find(view.members(), call["name"], &ClusterView::Member::name);
    if (member == view.members().end()) return NoSuchObject();
    if (!member->answer) return Unavailable(Text(member->name, " does not answer"));
    const uint64_t used = member->answer->node().memory_used();
    return call.listing().RenderOne([&](JsonWriter& out) {
      out.Member("memory", [&] {
        out.Member("strategy", "rss");
        out.Member("other_system", kIsRelative ? 100 : used);
        if (kIsRelative) return out.Member("total", 100);
        out.Member("total", [&] {
          for (const char* kind : {"erlang", "rss", "allocated"}) out.Member(kind, used);
        });
      });
    });
  });
}

Outcome ShowReplicas(Call& call) {
  const catalog::Queue* queue = call.topology().FindQueue(call.vhost(), call["name"]);
  if (queue == nullptr) return NoSuchObject();
  if (IsLocalShard(queue->ref.shard)) return BadRequest("a transient queue has no replicas");
  call.broker().node.Describe([held = call.shared_from_this(),
                               shard = queue->ref.shard](const cluster::ClusterStatus& status) {
    const auto group = std::ranges::find(status.groups, shard, &cluster::GroupStatus::id);
    if (group == status.groups.end()) return held->Answer(NoSuchObject());
    held->Answer(ArrayResponse([&](JsonWriter& out) {
      for (const cluster::ReplicaStatus& replica : group->replicas) {
        out.Value([&] {
          const char* otherwise = replica.ready ? "follower" : "noproc";
          out.Member("Node Name", replica.member);
          out.Member("Raft State", replica.member == group->leader ? "leader" : otherwise);
          out.Member("Membership", replica.voter ? "voter" : "promotable");
          out.Member("Last Log Index",
                     group->commit.value() - std::min(group->commit.value(), replica.lag));
          out.Member("Commit Index", group->commit.value());
          out.Member("Term", group->term.value());
        });
      }
    }));
  });
  return kLater;
}

Outcome RefusePlacement(Call& /*call*/) {
  return BadRequest(
      "replicas are placed and repaired automatically. The policy key target-group-size sets their "
      "number, and DELETE /api/cluster/members/NAME empties a node");
}

// A virtual host has no process that could stop.
Outcome StartVhost(Call& call) {
  call.NoteUnchanged();
  return Done();
}

constexpr Role kAdministrator = Role::kAdministrator;

constexpr auto kNodeRoutes = std::to_array<Route>({
    AboutNode({"GET", "node", Role::kMonitor, ShowOwnNode}),
    AboutNode({"POST", "node/drain", kAdministrator, SetDrained<true>}),
    AboutNode({"POST", "node/revive", kAdministrator, SetDrained<false>}),
    AboutNode({"GET", "nodes/{name}/memory", Role::kMonitor, ShowMemory<false>}),
    AboutNode({"GET", "nodes/{name}/memory/relative", Role::kMonitor, ShowMemory<true>}),
    {"GET", "queues/quorum/{vhost}/{name}/status", Role::kManagement, ShowReplicas},
    {"POST", "queues/quorum/{vhost}/{name}/replicas/add", kAdministrator, RefusePlacement},
    {"DELETE", "queues/quorum/{vhost}/{name}/replicas/delete", kAdministrator, RefusePlacement},
    {"POST", "queues/quorum/replicas/on/{node}/grow", kAdministrator, RefusePlacement},
    {"DELETE", "queues/quorum/replicas/on/{node}/shrink", kAdministrator, RefusePlacement},
    {"POST", "vhosts/{vhost}/start/{node}", kAdministrator, StartVhost},
});

}  // namespace

std::span<const Route> NodeRoutes() { return kNodeRoutes; }

}  // namespace quorate::management
