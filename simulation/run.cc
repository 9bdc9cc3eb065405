#include "simulation/run.h"

#include <string>

#include "absl/functional/function_ref.h"
#include "simulation/amqp10/amqp10_checks.h"
#include "simulation/backup_checks.h"
#include "simulation/faults.h"
#include "simulation/fleet.h"
#include "simulation/links/link_checks.h"
#include "simulation/mqtt/mqtt_checks.h"
#include "simulation/replica_checks.h"
#include "simulation/rollout.h"
#include "simulation/shuffler.h"
#include "simulation/streams/stream_checks.h"
#include "simulation/workload/client_host.h"
#include "simulation/workload/workload.h"

namespace quorate::simulation {
namespace {

// For each stage of recovery. It is several times what the slowest timeouts add up to.
constexpr Micros kPatience = 60s;

// Runs until `find_obstacle` returns nothing.
void Await(World& world, std::string_view goal, absl::FunctionRef<std::string()> find_obstacle) {
  const Micros deadline = world.now() + kPatience;
  for (std::string obstacle; !(obstacle = find_obstacle()).empty(); world.RunFor(200ms)) {
    if (world.now() > deadline) world.Fail("never reached ", goal, ": ", obstacle);
  }
  LogInfo("REACHED ", goal);
}

// A slow consumer may need longer than kPatience for its backlog, so that counts from the last
// message that was acknowledged for good.
void AwaitEmptyQueues(World& world, Workload& workload) {
  for (bool is_empty = false; !is_empty;) {
    const size_t owed = workload.CountOwedMessages();
    Await(world, "emptier queues", [&] {
      std::string unfinished = workload.FindUnfinishedWork();
      is_empty = unfinished.empty();
      return workload.CountOwedMessages() < owed ? "" : unfinished;
    });
  }
}

// Whether each replica has all that its group has, which it is given a second to bring about.
bool ReachCalm(World& world, Fleet& fleet, ReplicaChecks& replicas, size_t most_machines) {
  fleet.Doubt();
  Await(world, "a whole cluster before the disaster", [&] { return fleet.why_not_whole(); });
  for (int tries = 0; tries < 20 && fleet.machines().size() <= most_machines; ++tries) {
    world.RunFor(50ms);
    if (!replicas.IsForwarding() && replicas.FindLaggingReplica().empty()) return true;
  }
  return false;
}

void StrikeDisaster(World& world, Fleet& fleet, ReplicaChecks& replicas, Workload& workload) {
  const bool is_lossless = world.OneIn(2) && ReachCalm(world, fleet, replicas, /*most_machines=*/3);
  Machine& survivor = *world.Pick(fleet.machines());
  if (!survivor.is_wanted() || !survivor.has_been_ready) return;
  LogInfo("FAULT disaster, which only ", survivor.name(), " survives");
  world.Count(is_lossless ? "recoveries that may lose nothing"
                          : "recoveries that may lose messages");
  fleet.RecoverFrom(survivor);
  replicas.ForgetHistory();
  if (!is_lossless) workload.WriteOff();
  if (world.OneIn(2)) fleet.Grow(2);
  world.RunFor(2s);
}

// Every shard has a survivor, so in a calm cluster nothing may be lost or doubled.
void LoseTwoMachines(World& world, Fleet& fleet, ReplicaChecks& replicas, Workload& workload) {
  const bool is_lossless = ReachCalm(world, fleet, replicas, SIZE_MAX);
  if (fleet.machines().size() < 5 ||
      fleet.machines().front()->node()->ClusterVersion() < catalog::kMovesVersion)
    return;
  world.Count(is_lossless ? "losses of two machines that may lose nothing"
                          : "losses of two machines that may lose messages");
  if (!is_lossless) workload.WriteOff();
  for (int lost = 0; lost < 2; ++lost) {
    Machine& victim = *world.Pick(fleet.machines());
    LogInfo("FAULT ", victim.name(), " is lost for good");
    fleet.Scrap(victim);
  }
  fleet.rebuilds_shards = true;
  // Its copy of a lost shard may be half made then.
  world.After(world.Between(1s, 3s), [&world, &fleet] {
    if (world.OneIn(2)) world.Pick(fleet.machines())->CutPower();
  });
  world.RunFor(3s);
}

void StrikeLongOutage(World& world, Fleet& fleet) {
  const Micros outage = world.Between(kPatientExpiry + 1s, 3 * kPatientExpiry);
  LogInfo("FAULT every machine is down for ", outage / 1s, " s");
  world.Count("fault: long outage");
  for (Machine* machine : fleet.machines()) {
    world.OneIn(2) ? machine->Kill() : machine->CutPower();
    machine->down_until = world.now() + outage + world.AnyScale(1ms, 2s);
  }
  world.RunFor(outage + 3s);
}

}  // namespace

Outcome RunSeed(uint64_t seed) {
  World world(seed);
  const Scenario scenario = Scenario::Draw(world);
  LogInfo(scenario.ToText());
  Fleet fleet(world, scenario);
  Faults faults(world, scenario, fleet);
  const auto on_delicate_moment = [&](Machine& machine) { faults.OnDelicateMoment(machine); };
  ReplicaChecks replicas(world, fleet, on_delicate_moment);
  Workload workload(world, scenario, fleet, on_delicate_moment);
  Shuffler shuffler(world, scenario, workload);
  BackupChecks backups(world, scenario, fleet, workload.audit());
  LinkChecks links(world, scenario, fleet);
  StreamChecks streams(world, scenario, fleet);
  Amqp10Checks amqp10(world, scenario, fleet);
  MqttChecks devices(world, scenario, fleet);

  world.RunFor(scenario.faults_end_at);
  faults.Stop();
  backups.Stop();
  Await(world, "the end of the crowd", [&] { return workload.IsCrowding() ? "it goes on" : ""; });
  if (scenario.has_long_outage) StrikeLongOutage(world, fleet);
  Await(world, "the end of what links carry", [&] { return links.Conclude(); });
  Await(world, "the end of the streams", [&] { return streams.Conclude(); });
  Await(world, "the end of AMQP 1.0", [&] { return amqp10.Conclude(); });
  Await(world, "the end of MQTT", [&] { return devices.Conclude(); });

  if (scenario.has_disaster) StrikeDisaster(world, fleet, replicas, workload);
  if (!scenario.has_disaster && !fleet.corrupted_group() && world.OneIn(5)) {
    // The rollout picks its own laggard, and needs every other node healthy.
    for (Machine* machine : fleet.machines()) {
      const Micros left = machine->disk().trouble_ends_at() - world.now();
      if (left > 0us) world.RunFor(left + 1s);
    }
    fleet.Doubt();
    Await(world, "a whole cluster before the rollout", [&] { return fleet.why_not_whole(); });
    RollOutPastALaggard(world, fleet);
  }
  workload.CloseClients(/*with_residents=*/scenario.has_lost_shards &&
                        fleet.machines().size() >= 5);
  Await(world, "a whole cluster", [&] { return fleet.why_not_whole(); });
  Await(world, "closed clients", [&] { return workload.FindOpenClient(); });
  if (scenario.has_lost_shards && workload.closes_residents() && !fleet.corrupted_group()) {
    LoseTwoMachines(world, fleet, replicas, workload);
  }
  shuffler.Stop();
  fleet.Doubt();
  Await(world, "a whole cluster again", [&] { return fleet.why_not_whole(); });
  if (scenario.has_backups) Await(world, "a backup", [&] { return backups.TakeAnother(); });

  workload.StartDraining();
  AwaitEmptyQueues(world, workload);
  Await(world, "queues where they belong", [&] { return shuffler.FindMisplacedQueue(); });
  // A disk stall can outlast the faults and cost a node its last acknowledgements, so keep
  // draining.
  Await(world, "released disks", [&] {
    const std::string unfinished = workload.FindUnfinishedWork();
    return unfinished.empty() ? replicas.FindUnreleasedSpace() : unfinished;
  });
  Await(world, "a rebuilt replica", [&] { return replicas.FindCorruptReplica(); });
  Await(world, "equal replicas", [&] { return replicas.FindLaggingReplica(); });
  Await(world, "empty queues again", [&] { return workload.FindUnfinishedWork(); });
  if (scenario.has_backups) {
    backups.StartRestores();
    Await(world, "restored backups", [&] { return backups.FindUnreadyRestore(); });
    backups.CheckRestores();
  }

  for (const catalog::Queue* queue :
       workload.ClientHosts().front()->gateway().topology().Queues(kVhost)) {
    if (queue->origin() != queue->ref) world.Count("queues that ended in another shard");
  }
  world.Count(Text("clusters founded by ", scenario.founders));
  world.Count("seconds simulated", world.now() / 1s);
  return {world.tally(), world.fingerprint()};
}

}  // namespace quorate::simulation
