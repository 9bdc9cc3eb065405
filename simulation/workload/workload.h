#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "simulation/fleet.h"
#include "simulation/workload/client.h"

namespace quorate::simulation {

// Keeps a few clients of each kind connected to whichever nodes serve, and at the end empties every
// queue.
class Workload {
 public:
  Workload(World& world, const Scenario& scenario, Fleet& fleet,
           std::function<void(Machine&)> on_delicate_moment);

  const Audit& audit() const { return stage_.audit; }
  // Expects nothing further of the messages published so far.
  void WriteOff() { stage_.audit.WriteOff(); }
  // All but the residents.
  bool IsCrowding() const { return wanted_.contains(Client::Role::kCrowder); }
  size_t CountOwedMessages() const { return stage_.audit.CountOwedMessages(); }
  void CloseClients(bool with_residents);
  bool closes_residents() const { return closes_residents_; }
  std::vector<ClientHost*> ClientHosts() const { return fleet_.ClientHosts(); }
  // Describes one; empty if there is none.
  std::string FindOpenClient() const;

  // Has every loop of every node publish once more, and consumes all that is left.
  void StartDraining();
  // Empty once nothing is owed to anyone.
  std::string FindUnfinishedWork();

 private:
  void AddClients();
  std::unique_ptr<Client> NewClient(Client::Role role, ClientHost& host);
  const QueueSpec& PickQueue(Client::Role role);

  World& world_;
  Fleet& fleet_;
  bool closes_residents_ = false;
  Stage stage_;
  // How many clients to keep, by role.
  std::map<Client::Role, size_t> wanted_;
  // Where the flooder and the workers meet, in the runs that have them.
  const QueueSpec* work_queue_ = nullptr;
};

}  // namespace quorate::simulation
