#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "broker/cluster/node.h"
#include "broker/links/keeper.h"
#include "broker/session/clients.h"
#include "simulation/links/simulated_dialer.h"
#include "simulation/scenario.h"
#include "simulation/world/simulated_disk.h"
#include "simulation/world/simulated_loop.h"
#include "simulation/world/simulated_network.h"

namespace quorate::simulation {

class ClientHost;

// A host with a disk and an address, on which one process after another runs the real node.
class Machine {
 public:
  enum class Membership : uint8_t {
    kWanted,
    kLeaving,  // the operator is removing it
    kGone,
  };

  Machine(World& world, const Scenario& scenario, SimulatedNetwork& network, std::string name);
  ~Machine();

  const std::string& name() const { return name_; }
  Port& port() { return port_; }
  SimulatedDisk& disk() { return disk_; }
  Usage& usage() { return usage_; }
  bool is_wanted() const { return membership == Membership::kWanted; }
  // Null while no process runs.
  cluster::Node* node() const { return node_.get(); }
  // Whether a process runs, and is neither frozen nor stopping.
  bool IsResponsive() const { return node_ != nullptr && !frozen_ && !stopping_; }
  // One for each loop of the process.
  const std::vector<std::unique_ptr<ClientHost>>& client_hosts() const { return client_hosts_; }
  // The release that the process runs.
  uint32_t running_version() const { return running_version_; }
  bool names_only_itself() const { return names_only_itself_; }

  // Call these from the world, never from a loop. All but Start() do nothing without a process.
  void Start(std::vector<cluster::Peer> peers);
  void Kill() { EndProcess(/*powered=*/true); }
  void CutPower();
  // As SIGTERM.
  void Terminate();
  // As SIGSTOP and SIGCONT.
  void SetFrozen(bool frozen);

  // As one very long task would. SetFrozen(false) ends it.
  void FreezeOneLoop();
  void ResetWallClock();
  void JumpWallClock(Micros by) { clock_.wall_skew += by; }

  Membership membership = Membership::kWanted;
  // Whom its links reach. Without it, it runs none.
  SimulatedDialer::Hosts other_site;
  // It is started again then.
  Micros down_until{};
  // The newest version that the installed release supports, and the newest that one here ever did.
  uint32_t version = 1;
  uint32_t newest_version = 1;
  // With its present disk.
  bool has_been_ready = false;
  // Its disk is an older copy, so it may give its data up.
  bool has_old_disk = false;
  // It has set its data aside.
  bool must_join = false;
  // A power cut leaves its monotonic clock running.
  bool keeps_uptime = false;
  // From then on, its clients may notice no fault but as a pause.
  Micros spared_since = Micros::max();
  Micros tolerable_pause = Micros::max();
  // Until then some leader may have slowed its publishers on purpose.
  Micros braked_until{};

 private:
  void OnExit(const absl::Status& status);
  void MakeLinks();
  void Drain();
  void EndProcess(bool powered);
  // Runs `event` from the world, unless this process has ended by then.
  void WhileRunning(Micros delay, Task event);

  World& world_;
  const Scenario& scenario_;
  const std::string name_;
  const std::string zone_;
  Clock clock_;
  Usage usage_;
  SimulatedDisk disk_;
  Port port_;

  // Of every process so far, since the world's events refer to them.
  std::vector<std::unique_ptr<SimulatedLoop>> all_loops_;
  std::vector<SimulatedLoop*> loops_;
  std::unique_ptr<session::Clients> clients_;
  std::vector<std::unique_ptr<ClientHost>> client_hosts_;
  std::unique_ptr<cluster::Node> node_;
  std::unique_ptr<links::Keepers> links_;
  uint64_t process_ = 0;
  uint64_t boots_ = 0;
  uint32_t running_version_ = 0;
  bool names_only_itself_ = false;
  bool frozen_ = false;
  bool stopping_ = false;
};

}  // namespace quorate::simulation
