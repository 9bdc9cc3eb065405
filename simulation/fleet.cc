#include "simulation/fleet.h"

#include <algorithm>
#include <utility>

#include "broker/cluster/recovery.h"
#include "simulation/disk_images.h"
#include "simulation/workload/client_host.h"

namespace quorate::simulation {
namespace {

using Membership = Machine::Membership;

// Under load a healthy replica is always a few entries behind.
constexpr uint64_t kHealthyLag = 10;

}  // namespace

Fleet::Fleet(World& world, const Scenario& scenario)
    : world_(world), scenario_(scenario), network_(world, scenario.network_latency) {
  for (size_t i = 0; i < scenario.founders; ++i) AddMachine();
  Doubt();
  world_.Every(50ms, [this] { Upkeep(); });
}

Machine& Fleet::AddMachine() {
  machines_.push_back(
      std::make_unique<Machine>(world_, scenario_, network_, Text("n", machines_.size() + 1)));
  Machine& machine = *machines_.back();
  machine.other_site = [this] { return ClientHosts(); };
  machine.down_until = world_.now() + world_.AnyScale(1ms, 500ms);
  machine.version = machine.newest_version =
      std::max<uint32_t>(scenario_.oldest_version, 1 + world_.Below(cluster::kSupportedVersion));
  return machine;
}

std::vector<Machine*> Fleet::machines() const {
  std::vector<Machine*> present;
  for (const auto& machine : machines_) {
    if (machine->membership != Membership::kGone) present.push_back(machine.get());
  }
  return present;
}

std::vector<ClientHost*> Fleet::ClientHosts() const {
  std::vector<ClientHost*> client_hosts;
  for (const Machine* machine : machines()) {
    for (const auto& host : machine->client_hosts()) client_hosts.push_back(host.get());
  }
  return client_hosts;
}

bool Fleet::Runs(SenderId sender) const {
  return std::ranges::any_of(machines_, [&](const auto& machine) {
    return std::ranges::any_of(machine->client_hosts(), [&](const auto& host) {
      return host->gateway().sender() == sender;
    });
  });
}

Machine& Fleet::MachineAt(const Port& port) const {
  return **std::ranges::find_if(machines_,
                                [&](const auto& each) { return &each->port() == &port; });
}

void Fleet::Doubt() {
  why_not_whole_ = "no node has described the cluster";
  ++doubts_;
}

void Fleet::Thaw() {
  for (const auto& machine : machines_) machine->SetFrozen(false);
}

void Fleet::Grow(size_t count) {
  // A member whose --peers names only itself admits nobody.
  for (Machine* machine : machines()) {
    if (machine->names_only_itself()) machine->Terminate();
  }
  if (IsWhole() && machines().size() >= 3) may_lose_any_ = true;
  for (; count > 0; --count) AddMachine();
  Doubt();
}

bool Fleet::CanLoseDisk(const Machine& machine) const {
  // A replica that is outvoted gives up its log, at a moment that is not ours to choose.
  return !corrupted_group_ && machines().size() >= 3 && machine.membership != Membership::kGone &&
         (IsWhole() || may_lose_any_ || expendable_ == &machine);
}

void Fleet::OnDiskLost(Machine& machine) {
  machine.Kill();
  machine.has_been_ready = false;
  if (!IsWhole()) world_.Count("disks lost in the middle of a change of members");
  may_lose_any_ = false;
  expendable_ = &machine;
  Doubt();
}

void Fleet::Wipe(Machine& machine) {
  OnDiskLost(machine);
  machine.disk().Wipe();
  machine.has_old_disk = false;
}

void Fleet::Restore(Machine& machine, storage::MemoryImage copy) {
  OnDiskLost(machine);
  machine.disk().Replace(std::move(copy));
  machine.has_old_disk = true;
}

bool Fleet::Corrupt(Machine& machine) {
  storage::MemoryImage probe = machine.disk().contents();
  if (!CorruptShard(probe)) return false;
  machine.Kill();
  storage::MemoryImage image = machine.disk().contents();
  corrupted_group_ = CorruptShard(image);
  machine.disk().Replace(std::move(image));
  return true;
}

void Fleet::Drain(Machine& machine) {
  may_lose_any_ = false;
  expendable_ = IsWhole() && machines().size() > 3 ? &machine : nullptr;
  machine.membership = Membership::kLeaving;
  Doubt();
}

void Fleet::Scrap(Machine& machine) {
  Drain(machine);
  machine.CutPower();
  machine.membership = Membership::kGone;
}

void Fleet::RecoverFrom(Machine& survivor) {
  // One that is gone may still be stopping.
  for (const auto& machine : machines_) {
    if (machine.get() != &survivor) Scrap(*machine);
  }
  // What it has applied may still be on its way to the disk.
  const auto let_disk_finish = [&] {
    while (!survivor.disk().is_idle()) world_.RunFor(10ms);
  };
  survivor.down_until = Micros::max();
  survivor.SetFrozen(true);
  let_disk_finish();
  survivor.Kill();
  auto recovery = cluster::PlanRecovery(survivor.disk().contents(), world_.Random());
  if (!recovery.ok()) world_.Fail("could not recover: ", recovery.status().ToString());
  survivor.disk().Write(std::move(recovery->changes), storage::Disk::Sync::kYes, nullptr);
  let_disk_finish();
  survivor.down_until = {};
  Doubt();
}

void Fleet::Upkeep() {
  const std::vector<Machine*> present = machines();
  for (Machine* machine : present) {
    if (machine->node() != nullptr && machine->node()->ready()) machine->has_been_ready = true;
    if (machine->node() != nullptr || world_.now() < machine->down_until) continue;
    std::vector<cluster::Peer> peers;
    peers.reserve(present.size());
    for (Machine* peer : present) peers.push_back({peer->name(), peer->port().address()});
    // A node that its --peers does not name joins through them.
    if (machine != present.front() && has_formed() && present.size() > 3 && world_.OneIn(3)) {
      std::erase_if(peers, [&](const cluster::Peer& peer) { return peer.name == machine->name(); });
    }
    machine->Start(std::move(peers));
  }
  if (IsWhole() || world_.now() < next_question_at_) return;
  Machine& asked = *world_.Pick(present);
  if (!asked.IsResponsive()) return;
  next_question_at_ = world_.now() + 300ms;
  AskForStatus(asked);
}

void Fleet::AskForStatus(Machine& asked) {
  asked.node()->Describe([this, &asked, doubts = doubts_](const cluster::ClusterStatus& status) {
    cluster_version_ = std::max(cluster_version_, status.version);
    for (const cluster::MemberStatus& member : status.members) {
      const Machine& machine = **std::ranges::find(machines_, member.name, &Machine::name);
      if (status.version > machine.newest_version) {
        world_.Fail("the cluster is at version ", status.version, ", which ", member.name,
                    " never supported");
      }
      if (member.leaving || machine.is_wanted()) continue;
      asked.node()->RemoveMember(member.name, [name = member.name](const absl::Status& answer) {
        LogInfo("removal of ", name, ": ", answer.ToString());
      });
    }
    // A node that is only restarting may have the best replica.
    const bool is_all_here =
        std::ranges::all_of(status.members, [&](const cluster::MemberStatus& member) {
          return member.reachable ||
                 !(*std::ranges::find(machines_, member.name, &Machine::name))->is_wanted();
        });
    if (rebuilds_shards && is_all_here && std::ranges::any_of(status.groups, [](const auto& group) {
          return group.loss.has_value();
        })) {
      asked.node()->RebuildShards(status.groups, [this](const absl::Status& answer) {
        LogInfo("rebuilding: ", answer.ToString());
        if (answer.ok()) world_.Count("rebuilds of lost shards");
      });
    }
    if (doubts != doubts_ || IsWhole()) return;
    why_not_whole_ = FindFlaw(status);
    if (IsWhole()) {
      may_lose_any_ = false;
      expendable_ = nullptr;
    }
    LogDebug("status: ", IsWhole() ? "whole" : why_not_whole_);
  });
}

std::string Fleet::FindFlaw(const cluster::ClusterStatus& status) const {
  const std::vector<Machine*> present = machines();
  uint32_t common_version = UINT32_MAX;
  for (const Machine* machine : present) {
    if (machine->membership == Membership::kLeaving) return machine->name() + " has not left";
    if (!machine->IsResponsive() || !machine->node()->ready()) {
      return machine->name() + " is not ready";
    }
    common_version = std::min(common_version, machine->running_version());
  }
  if (status.members.size() != present.size()) {
    return Text("there are ", status.members.size(), " members on ", present.size(), " machines");
  }
  if (status.version != common_version) {
    return Text("the version is ", status.version, " and not ", common_version);
  }
  uint32_t catalog_voters = 5;
  for (const cluster::GroupStatus& group : status.groups)
    catalog_voters = std::max(catalog_voters, group.wanted_replicas);
  for (const cluster::GroupStatus& group : status.groups) {
    const size_t voters = std::min<size_t>(
        present.size(), group.id == kCatalogGroup ? catalog_voters : group.wanted_replicas);
    const size_t healthy =
        std::ranges::count_if(group.replicas, [](const cluster::ReplicaStatus& replica) {
          return replica.voter && replica.lag <= kHealthyLag;
        });
    if (group.leader.empty()) return Text("group ", group.id, " has no leader");
    if (group.moving) return Text("group ", group.id, " is moving");
    if (healthy != voters) return Text("group ", group.id, " has ", healthy, " healthy voters");
  }
  return "";
}

}  // namespace quorate::simulation
