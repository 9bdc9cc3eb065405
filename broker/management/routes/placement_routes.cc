// Where queues live: moving them, and rebuilding the shards that are lost.

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "broker/catalog/roster/balance.h"
#include "broker/catalog/roster/roster.h"
#include "broker/management/http/responses.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

// A further request goes on from there.
constexpr size_t kMostRebalanced = 10'000;

// Answers with `response` once the catalog has all the wishes.
Outcome Wish(Call& call, const std::vector<catalog::PlannedMove>& moves, HttpResponse response) {
  if (call.broker().gateway.version() < catalog::kMovesVersion) {
    return ErrorResponse(
        409, "refused",
        "moving a queue needs every node to run this release; finish the upgrade first");
  }
  if (moves.empty()) return response;
  for (const catalog::PlannedMove& move : moves) {
    cluster::Gateway::ResultCallback done;
    if (&move == &moves.back()) {
      done = [held = call.shared_from_this(), response](const proto::TopologyResult& /*result*/) {
        held->Answer(response);
      };
    }
    call.broker().gateway.ChangeTopology(catalog::WishCommand(move.queue, move.to),
                                         std::move(done));
  }
  return kLater;
}

// Each queue counts where it is going.
catalog::Workloads CountByShard(const Call& call, const proto::Roster& roster) {
  catalog::Workloads counts;
  const auto is_running = [&](uint64_t id) {
    const proto::Member* member = catalog::FindMember(roster, MemberId(id));
    return member != nullptr && member->incarnation() != 0;
  };
  for (const proto::Placement& placement : roster.placements()) {
    if (GroupId(placement.group()) != kCatalogGroup && is_running(placement.targets(0)))
      counts[GroupId(placement.group())];
  }
  for (const catalog::Queue* queue : call.topology().QueuesAfter({}, SIZE_MAX)) {
    const auto shard = counts.find(queue->move() ? queue->move()->to.shard : queue->ref.shard);
    if (queue->hidden() || shard == counts.end()) continue;
    ++shard->second.total;
    if (!queue->move()) shard->second.queues.emplace_back(queue->ref.id, 1);
  }
  return counts;
}

Outcome RebalanceQueues(Call& call) {
  const proto::Roster& roster = call.broker().gateway.roster();
  return Wish(call, catalog::PlanByCount(roster, CountByShard(call, roster), kMostRebalanced),
              Done());
}

Outcome MoveQueue(Call& call) {
  const catalog::Topology& topology = call.topology();
  const catalog::Queue* queue = topology.FindQueue(call.vhost(), call["name"]);
  if (queue == nullptr) return NoSuchObject();
  const std::optional<std::string_view> node = call.body().String("node");
  const std::optional<int64_t> shard = call.body().Integer("shard", 1);
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  if (node.has_value() == shard.has_value()) return BadRequest("give either 'node' or 'shard'");
  if (IsLocalShard(queue->ref.shard)) return BadRequest("only a durable queue can move");
  const catalog::Move move = queue->move().value_or(catalog::Move());
  if (move.frozen)
    return ErrorResponse(409, "refused", "the queue is being handed over; try again");

  const proto::Roster& roster = call.broker().gateway.roster();
  const uint32_t replicas = topology.ReplicasOf(*queue);
  std::vector<GroupId> fitting;
  for (const proto::Placement& placement : roster.placements()) {
    const GroupId id(placement.group());
    const bool is_named = node ? catalog::NameOf(roster, MemberId(placement.targets(0))) == *node
                               : std::cmp_equal(id.value(), shard.value_or(0));
    if (is_named && id != kCatalogGroup && catalog::ReplicasOf(placement) == replicas)
      fitting.push_back(id);
  }
  if (fitting.empty()) {
    return BadRequest(Text(node ? Text("no member named '", *node, "' leads a shard")
                                : Text("there is no shard ", shard.value_or(0)),
                           " for queues with ", replicas, " replicas"));
  }
  const GroupId target = std::ranges::min(fitting, {}, [&](GroupId id) {
    return std::tuple(id != queue->ref.shard, id != move.to.shard,
                      topology.CountExpectedQueues(id));
  });
  if (move.has_begun() && move.to.shard != target) {
    call.broker().gateway.ChangeTopology(
        catalog::MoveCommand(proto::TopologyCommand::MoveQueue::ABANDON, queue->ref, move),
        nullptr);
  }
  return Wish(call, {{queue->ref, target}},
              ObjectResponse([&](JsonWriter& out) { out.Member("shard", target.value()); }, 202));
}

// Runs on the first loop, which is the gateway's.
HttpResponse RenderLosses(const Call& call, const cluster::ClusterStatus& status) {
  return ArrayResponse([&](JsonWriter& out) {
    for (const cluster::GroupStatus& group : status.groups) {
      if (!group.loss) continue;
      const std::string& survivor = group.loss->survivor;
      out.Value([&] {
        out.Member("shard", group.id.value());
        out.Member("survivor", survivor.empty() ? std::nullopt : std::optional(survivor));
        std::vector<std::string> missing;
        for (const cluster::ReplicaStatus& replica : group.replicas) {
          const auto member =
              std::ranges::find(status.members, replica.member, &cluster::MemberStatus::name);
          if (member == status.members.end() || !member->reachable)
            missing.push_back(replica.member);
        }
        out.Member("missing", missing);
        out.ArrayMember("queues", [&] {
          for (const QueueRef ref : call.topology().QueuesOf(group.id)) {
            const catalog::Queue& queue = *call.topology().FindQueue(ref);
            const catalog::Exchange* delayed =
                queue.is_registry() ? nullptr : call.topology().FindDelayedExchange(ref);
            if (queue.hidden() && delayed == nullptr && !queue.is_registry()) continue;
            out.Value([&] {
              out.Member("vhost", queue.vhost());
              out.Member("name", delayed != nullptr ? delayed->name : queue.name);
              const char* kind =
                  queue.is_registry() ? "MQTT sessions and retained messages" : "queue";
              out.Member("kind", delayed != nullptr ? "delayed exchange" : kind);
            });
          }
        });
      });
    }
  });
}

Outcome ListLostShards(Call& call) {
  call.broker().node.Describe(
      [held = call.shared_from_this()](const cluster::ClusterStatus& status) {
        held->Answer(RenderLosses(*held, status));
      });
  return kLater;
}

// Only the shards that the operator has seen, and only from the survivors that were shown.
Outcome RebuildShard(Call& call) {
  const std::string survivor(call.body().String("survivor").value_or(""));
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  call.broker().node.Describe([held = call.shared_from_this(),
                               survivor](const cluster::ClusterStatus& status) {
    const auto group =
        std::ranges::find(status.groups, (*held)["shard"],
                          [](const cluster::GroupStatus& each) { return Text(each.id); });
    if (group == status.groups.end()) return held->Answer(NoSuchObject());
    if (!group->loss)
      return held->Answer(ErrorResponse(409, "refused", "that shard has not lost its majority"));
    if (group->loss->survivor != survivor) {
      return held->Answer(
          ErrorResponse(409, "refused",
                        Text("'survivor' must be ",
                             group->loss->survivor.empty() ? "null" : group->loss->survivor)));
    }
    held->broker().node.RebuildShards(
        {*group}, [held](const absl::Status& outcome) { held->Answer(AcceptedUnless(outcome)); });
  });
  return kLater;
}

constexpr auto kPlacementRoutes = std::to_array<Route>({
    InTurn({"POST", "rebalance/queues", Role::kAdministrator, RebalanceQueues}),
    {"POST", "queues/{vhost}/{name}/move", Role::kAdministrator, MoveQueue},
    InTurn({"GET", "cluster/lost-shards", Role::kAdministrator, ListLostShards}),
    {"POST", "cluster/lost-shards/{shard}/rebuild", Role::kAdministrator, RebuildShard},
});

}  // namespace

std::span<const Route> PlacementRoutes() { return kPlacementRoutes; }

}  // namespace quorate::management
