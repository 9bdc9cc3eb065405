#include "simulation/shuffler.h"

#include <utility>
#include <vector>

#include "broker/catalog/arguments/policy.h"
#include "broker/catalog/roster/roster.h"
#include "broker/catalog/topology/topology.h"
#include "broker/fields/field_table.h"
#include "simulation/machine.h"
#include "simulation/streams/stream_client.h"
#include "simulation/workload/client_host.h"

namespace quorate::simulation {
namespace {

std::vector<const catalog::Queue*> DurableQueues(const catalog::Topology& topology) {
  std::vector<const catalog::Queue*> queues = topology.Queues(kVhost);
  std::ranges::copy(topology.Queues(kStreamsVhost), std::back_inserter(queues));

  std::erase_if(queues, [](const catalog::Queue* queue) { return IsLocalShard(queue->ref.shard); });
  return queues;
}

}  // namespace

Shuffler::Shuffler(World& world, const Scenario& scenario, const Workload& workload)
    : world_(world), workload_(workload), changes_replicas_(world.OneIn(3)) {
  if (scenario.time_between_moves > 0us)
    world.Every(scenario.time_between_moves, [this] { Act(); });
}

void Shuffler::Act() {
  const std::vector<ClientHost*> hosts = workload_.ClientHosts();
  if (is_stopped_ || hosts.empty()) return;
  cluster::Gateway& gateway = world_.Pick(hosts)->gateway();
  if (!gateway.serving() || gateway.version() < catalog::kMovesVersion) return;
  changes_replicas_&& world_.OneIn(8) ? ChangeReplicas(gateway) : Move(gateway);
}

void Shuffler::Move(cluster::Gateway& gateway) {
  const std::vector<const catalog::Queue*> queues = DurableQueues(gateway.topology());
  if (queues.empty()) return;
  const catalog::Queue& queue = *world_.Pick(queues);
  std::vector<GroupId> shards;
  for (const proto::Placement& placement : gateway.roster().placements()) {
    const GroupId shard(placement.group());
    if (shard != kCatalogGroup &&
        catalog::ReplicasOf(placement) == gateway.topology().ReplicasOf(queue))
      shards.push_back(shard);
  }
  if (shards.empty()) return;
  gateway.ChangeTopology(catalog::WishCommand(queue.ref, world_.Pick(shards)),
                         [this](const proto::TopologyResult& result) {
                           if (result.changed()) world_.Count("queues told to move");
                         });
}

void Shuffler::ChangeReplicas(cluster::Gateway& gateway) {
  const auto replicas = fields::FieldValue::Integer(world_.Pick({1, 3, 4, 5, 7}));
  proto::TopologyCommand command;
  if (world_.OneIn(2)) {
    command.mutable_put_global_parameter()->set_name(
        std::string(catalog::kDefaultReplicasParameter));
    replicas.view().AppendTo(*command.mutable_put_global_parameter()->mutable_value());
  } else {
    proto::PolicyDefinition& policy = *command.mutable_put_policy();
    policy.set_vhost(kVhost);
    policy.set_name("replicas");
    policy.set_is_operator(true);
    policy.set_pattern(world_.Pick({"a", "e", "s$"}));
    policy.set_definition(fields::Table().Set(catalog::kReplicasPolicyKey, replicas).bytes());
  }
  gateway.ChangeTopology(std::move(command), [this](const proto::TopologyResult& result) {
    if (result.code() != 0) world_.Fail("could not change the number of replicas: ", result.text());
    world_.Count("numbers of replicas changed");
  });
}

std::string Shuffler::FindMisplacedQueue() const {
  for (const ClientHost* host : workload_.ClientHosts()) {
    const cluster::Gateway& gateway = host->gateway();
    for (const catalog::Queue* queue : DurableQueues(gateway.topology())) {
      if (queue->move()) return Text(queue->name, " is still moving");
      const uint32_t replicas =
          catalog::ReplicasOf(*catalog::FindPlacement(gateway.roster(), queue->ref.shard));
      if (replicas != gateway.topology().ReplicasOf(*queue))
        return Text(queue->name, " has ", replicas, " replicas");
    }
  }
  return "";
}

}  // namespace quorate::simulation
