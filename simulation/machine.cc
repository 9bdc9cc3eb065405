#include "simulation/machine.h"

#include <utility>

#include "absl/strings/match.h"
#include "simulation/workload/client_host.h"

namespace quorate::simulation {

Machine::Machine(World& world, const Scenario& scenario, SimulatedNetwork& network,
                 std::string name)
    : world_(world),
      scenario_(scenario),
      name_(std::move(name)),
      zone_(scenario.has_zones ? Text("zone-", world.Below(3)) : ""),
      clock_{.uptime = world.Between(0s, 1000s), .drift_per_mille = world.Pick({-10, 0, 0, 10})},
      disk_(world, usage_,
            world.Between(scenario.sync_time / scenario.fastest_disk_speedup, scenario.sync_time)),
      port_(network, usage_, name_ + ":25672") {
  ResetWallClock();
}

Machine::~Machine() { Kill(); }

void Machine::ResetWallClock() {
  clock_.wall_skew = world_.Between(-scenario_.wall_skew, scenario_.wall_skew);
}

void Machine::Start(std::vector<cluster::Peer> peers) {
  CHECK(node_ == nullptr);
  cluster::NodeOptions options = scenario_.limits;
  options.name = name_;
  options.address = port_.address();
  options.zone = zone_;
  names_only_itself_ = peers.size() == 1;
  options.peers = std::move(peers);
  options.seed = world_.Random();
  options.boot_id = Text(boots_);
  options.must_join = must_join;
  options.supported_version = running_version_ = version;

  for (size_t count = 1 + world_.Below(scenario_.most_loops); count > 0; --count) {
    all_loops_.push_back(std::make_unique<SimulatedLoop>(world_, name_, clock_, usage_,
                                                         scenario_.longest_loop_wait));
    loops_.push_back(all_loops_.back().get());
  }
  world_.SetActor(name_);
  LogInfo("process starts with ", loops_.size(), " loops, supporting version ", version);
  disk_.OnProcessStarted();
  auto opened = cluster::Node::Open(std::move(options), {loops_.begin(), loops_.end()}, disk_,
                                    [this](const absl::Status& status) { OnExit(status); });
  if (!opened.ok()) {
    OnExit(opened.status());
    EndProcess(/*powered=*/true);
    if (absl::IsAborted(opened.status())) {
      world_.Count("old disks set aside");
      disk_.Wipe();
      has_old_disk = false;
      must_join = true;
    }
    return;
  }
  node_ = *std::move(opened);
  clients_ = std::make_unique<session::Clients>(
      *node_, loops_.size(),
      session::Options{.windows_to_share = scenario_.consumer_window,
                       .memory_limit = scenario_.memory_limit});
  for (size_t loop = 0; loop < loops_.size(); ++loop) {
    client_hosts_.push_back(std::make_unique<ClientHost>(world_, *this, clients_->on_loop(loop)));
  }
  if (scenario_.has_links && other_site) MakeLinks();
  port_.Open(*node_);
  node_->Start(&port_);
  if (links_ != nullptr) links_->Start();
}

void Machine::MakeLinks() {
  std::vector<std::unique_ptr<net::Dialer>> dialers;
  dialers.reserve(loops_.size());
  for (SimulatedLoop* loop : loops_)
    dialers.push_back(
        std::make_unique<SimulatedDialer>(world_, *loop, other_site, scenario_.faults_end_at));
  links_ = std::make_unique<links::Keepers>(*node_, *clients_, SimulatedDialer::options(),
                                            std::move(dialers));
}

void Machine::OnExit(const absl::Status& status) {
  LogInfo("process exits: ", status.ToString());
  const auto says = [&](const char* word) { return absl::StrContains(status.message(), word); };
  // The cluster can move past a release only if the node was rolled back, or not yet a member.
  if (says("upgrade this node") && (running_version_ < newest_version || !has_been_ready)) {
    version = newest_version = std::max(newest_version, running_version_ + 1);
    world_.Count("older releases refused");
  } else if (absl::IsAborted(status)) {
    if (!has_old_disk) world_.Fail("the node gave up a sound disk: ", status.ToString());
  } else if (is_wanted() || !(status.ok() || says("has been removed"))) {
    world_.Fail("the node gave up: ", status.ToString());
  } else if (std::exchange(membership, Membership::kGone) == Membership::kLeaving) {
    world_.Count("removed nodes that left by themselves");
  }
  WhileRunning(0us, [this, ok = status.ok()] { ok ? Terminate() : Kill(); });
}

void Machine::CutPower() {
  if (node_ == nullptr) return;
  EndProcess(/*powered=*/false);
  disk_.OnPowerLost();
  if (keeps_uptime) return;
  ++boots_;
  clock_.uptime = world_.Between(1s, 30s) - world_.now();
}

void Machine::Terminate() {
  if (node_ == nullptr || std::exchange(stopping_, true)) return;
  if (links_ == nullptr) return Drain();
  links_->Stop([this] { WhileRunning(0us, [this] { Drain(); }); });
}

void Machine::Drain() {
  // The handover, and each loop's connections.
  const auto remaining = std::make_shared<size_t>(1 + client_hosts_.size());
  const auto on_step_done = [this, remaining] {
    if (--*remaining > 0) return;
    for (const auto& host : client_hosts_) host->Disconnect();
    node_->Stop([this] { WhileRunning(0us, [this] { Kill(); }); });
  };
  node_->HandOver(on_step_done);
  for (const auto& host : client_hosts_) host->CloseClients(1s, on_step_done);
}

void Machine::SetFrozen(bool frozen) {
  if (node_ == nullptr) return;
  frozen_ = frozen;
  port_.SetFrozen(frozen);
  for (SimulatedLoop* loop : loops_) loop->SetFrozen(frozen);
}

void Machine::FreezeOneLoop() {
  if (node_ == nullptr) return;
  frozen_ = true;
  world_.Pick(loops_)->SetFrozen(true);
}

void Machine::EndProcess(bool powered) {
  if (loops_.empty()) return;
  ++process_;
  frozen_ = stopping_ = false;
  for (SimulatedLoop* loop : std::exchange(loops_, {})) loop->Halt();
  port_.Close(powered);
  disk_.OnProcessEnded();
  for (const auto& host : client_hosts_) host->Disconnect();
  links_.reset();
  node_.reset();
  clients_.reset();
  client_hosts_.clear();
}

void Machine::WhileRunning(Micros delay, Task event) {
  world_.After(delay, [this, process = process_, event = std::move(event)]() mutable {
    if (process == process_) event();
  });
}

}  // namespace quorate::simulation
