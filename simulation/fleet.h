#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "broker/cluster/context/status.h"
#include "simulation/machine.h"

namespace quorate::simulation {

// The machines, and the operator who looks after them: one who restarts what is down, repeats a
// removal until it is done, and watches the cluster's status.
class Fleet {
 public:
  Fleet(World& world, const Scenario& scenario);

  SimulatedNetwork& network() { return network_; }
  // Those that are not gone.
  std::vector<Machine*> machines() const;
  // One for each loop of their processes.
  std::vector<ClientHost*> ClientHosts() const;
  // Also on a machine that is gone, and still stopping.
  bool Runs(SenderId sender) const;
  Machine& MachineAt(const Port& port) const;

  // Empty once the status has shown every wanted machine as a ready member, and every group with
  // all its replicas caught up, since the last change of membership or call to Doubt().
  const std::string& why_not_whole() const { return why_not_whole_; }
  bool IsWhole() const { return why_not_whole_.empty(); }
  void Doubt();
  bool has_formed() const { return cluster_version_ > 0; }

  // Also the machines that are gone: one may be frozen half-way through its stop.
  void Thaw();

  // These need has_formed().
  void Grow(size_t count);
  void Drain(Machine& machine);
  // Losing a second disk too soon would rightly lose data.
  bool CanLoseDisk(const Machine& machine) const;
  // These need CanLoseDisk().
  void Wipe(Machine& machine);
  void Scrap(Machine& machine);
  void Restore(Machine& machine, storage::MemoryImage copy);
  // Changes the stored state of one of its shards. Returns false if it has none with a queue.
  bool Corrupt(Machine& machine);
  // Zero if there is none.
  GroupId corrupted_group() const { return corrupted_group_; }
  // Loses every other machine, and does what `quorate recover` does. It runs the world meanwhile.
  void RecoverFrom(Machine& survivor);

  // Whether the operator gives up the missing replicas of a shard that has no majority.
  bool rebuilds_shards = false;

 private:
  Machine& AddMachine();
  void OnDiskLost(Machine& machine);
  void Upkeep();
  void AskForStatus(Machine& asked);
  std::string FindFlaw(const cluster::ClusterStatus& status) const;

  World& world_;
  const Scenario& scenario_;
  SimulatedNetwork network_;
  std::vector<std::unique_ptr<Machine>> machines_;
  std::string why_not_whole_;
  uint64_t doubts_ = 0;
  Micros next_question_at_{};
  uint32_t cluster_version_ = 0;
  // In the middle of a change of members: who may still lose a disk.
  bool may_lose_any_ = false;
  const Machine* expendable_ = nullptr;
  GroupId corrupted_group_;
};

}  // namespace quorate::simulation
