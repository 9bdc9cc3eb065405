#include "simulation/rollout.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "broker/cluster/context/status.h"

namespace quorate::simulation {
namespace {

constexpr Micros kStep = 50ms;
constexpr Micros kStopPatience = 120s;
// By then a leader that has lost its majority has noticed.
constexpr Micros kSettlingTime = 1500ms;
constexpr Micros kLongestStall = 5s;
// The slow link doubles its speed this often, so that in the end it outruns any load.
constexpr Micros kSpeedUpPeriod = 4s;

using Views = std::map<GroupId, cluster::GroupView>;

Views ViewsOf(const Machine& machine) {
  Views views;
  for (size_t loop = 0; loop < machine.client_hosts().size(); ++loop) {
    machine.node()->VisitGroups(loop, [&](const cluster::GroupView& group) {
      if (!IsLocalShard(group.id)) views[group.id] = group;
    });
  }
  return views;
}

class Rollout {
 public:
  Rollout(World& world, Fleet& fleet) : world_(world), fleet_(fleet) {}

  void Run();

 private:
  struct Candidate {
    Machine* machine = nullptr;
    // Null while no question is open.
    std::shared_ptr<std::optional<std::string>> answer;
    std::string obstacle;
    // What had been committed when the open question was put.
    std::map<GroupId, Index> committed;
  };

  void LearnVoters();
  void Hamper();
  void Throttle();
  void Ask(Candidate& candidate);
  bool IsLetGo(Candidate& candidate);
  void ExpectCurrentMajorities(const Candidate& candidate) const;
  void ExpectProgress();

  World& world_;
  Fleet& fleet_;
  std::map<GroupId, std::vector<Machine*>> voters_;
  Machine* laggard_ = nullptr;
  // Zero unless its links are slow.
  uint64_t speed_ = 0;
  Micros hampered_until_{};
  // Whether each candidate asks for itself, or an operator reads any node's health report.
  bool holds_stops_ = false;
  std::vector<Machine*> stopped_;
};

void Rollout::Run() {
  std::vector<Machine*> machines = fleet_.machines();
  for (Machine* machine : machines) machine->spared_since = Micros::max();
  LearnVoters();
  const auto draw = [&] {
    Machine* drawn = world_.Pick(machines);
    std::erase(machines, drawn);
    return drawn;
  };
  laggard_ = draw();
  holds_stops_ = !world_.OneIn(3);
  std::vector<Candidate> waiting = {{draw()}};
  if (holds_stops_ && world_.OneIn(2)) waiting.push_back({draw()});
  // Otherwise, if the laggard were down, all that run would be stopping, and would be let go
  // together.
  if (!machines.empty()) Hamper();

  const Micros deadline = world_.now() + kStopPatience;
  for (Micros speed_up_at = world_.now() + kSpeedUpPeriod; !waiting.empty(); world_.RunFor(kStep)) {
    if (world_.now() > deadline) {
      world_.Fail(waiting.front().machine->name(), " was never let go: ", waiting.front().obstacle);
    }
    if (speed_ != 0 && world_.now() >= speed_up_at) {
      speed_up_at = world_.now() + kSpeedUpPeriod;
      speed_ *= 2;
      Throttle();
    }
    std::erase_if(waiting, [&](Candidate& candidate) { return IsLetGo(candidate); });
    if (stopped_.empty()) continue;
    // From here on the laggard is healthy, so a stall can only be the stop's doing.
    speed_ = 0;
    fleet_.network().Heal();
    world_.RunFor(std::max(hampered_until_ - world_.now(), 0us));
    ExpectProgress();
    // Those who were let go meanwhile must hear of it while the others are still down.
    std::vector<Machine*> down = stopped_;
    std::erase_if(waiting, [&](Candidate& candidate) { return IsLetGo(candidate); });
    if (stopped_ != down) ExpectProgress();
    for (Machine* machine : std::exchange(stopped_, {})) machine->down_until = {};
  }
  fleet_.Doubt();
}

void Rollout::LearnVoters() {
  const auto status = std::make_shared<std::optional<cluster::ClusterStatus>>();
  const std::vector<Machine*> machines = fleet_.machines();
  const auto is_led = [](const cluster::GroupStatus& group) { return !group.leader.empty(); };
  for (const Micros deadline = world_.now() + kStopPatience; world_.now() < deadline;) {
    machines.front()->node()->Describe(
        [status](cluster::ClusterStatus described) { *status = std::move(described); });
    while (!*status) world_.RunFor(kStep);
    const cluster::ClusterStatus described =
        std::exchange(*status, {}).value_or(cluster::ClusterStatus());
    if (!std::ranges::all_of(described.groups, is_led)) continue;
    for (const cluster::GroupStatus& group : described.groups) {
      for (const cluster::ReplicaStatus& replica : group.replicas) {
        if (!replica.voter) continue;
        voters_[group.id].push_back(*std::ranges::find(machines, replica.member, &Machine::name));
      }
    }
    return;
  }
  world_.Fail("a whole cluster has groups without a leader");
}

void Rollout::Hamper() {
  const Micros duration = world_.Between(1s, 6s);
  const uint64_t kind = world_.Below(4);
  LogInfo("FAULT ", laggard_->name(), " is left behind (kind ", kind, ", ", duration / 1ms, " ms)");
  if (kind == 0) {
    laggard_->disk().Fill(/*room=*/0, duration);
    hampered_until_ = world_.now() + duration;
    world_.RunFor(world_.Between(0us, duration));
    return;
  }
  speed_ = uint64_t{1000} << world_.Below(7);
  Throttle();
  if (kind == 1) {
    laggard_->Kill();
    laggard_->down_until = world_.now() + duration;
  } else if (kind == 2) {
    laggard_->SetFrozen(true);
  }
  world_.RunFor(duration);
  laggard_->SetFrozen(false);
}

void Rollout::Throttle() {
  for (Machine* other : fleet_.machines()) {
    fleet_.network().Throttle(other->port(), laggard_->port(), speed_, kStopPatience);
  }
}

void Rollout::Ask(Candidate& candidate) {
  Machine& asked = holds_stops_ ? *candidate.machine : *world_.Pick(fleet_.machines());
  if (!asked.IsResponsive()) return;
  candidate.committed.clear();
  for (const Machine* machine : fleet_.machines()) {
    for (const auto& [id, view] : ViewsOf(*machine)) {
      candidate.committed[id] = std::max(candidate.committed[id], view.applied);
    }
  }
  const auto answer = candidate.answer = std::make_shared<std::optional<std::string>>();
  if (holds_stops_) {
    asked.node()->AskToStop([answer](std::string obstacle) { *answer = std::move(obstacle); });
  } else {
    asked.node()->Inspect([answer, name = candidate.machine->name()](const auto& status) {
      *answer = cluster::FindGroupsAtRisk(status, name);
    });
  }
}

bool Rollout::IsLetGo(Candidate& candidate) {
  if (candidate.answer == nullptr) {
    Ask(candidate);
    return false;
  }
  if (!candidate.answer->has_value()) return false;
  candidate.obstacle = std::exchange(candidate.answer, nullptr)->value_or("");
  if (!candidate.obstacle.empty()) {
    LogDebug("not yet: ", candidate.obstacle);
    world_.Count("stops refused");
    return false;
  }
  Machine& machine = *candidate.machine;
  // A node that has long been without a lease serves nobody, and is let go for that reason.
  if (holds_stops_ && !machine.node()->ready() && speed_ != 0) {
    world_.Count("stops of nodes that did not serve");
  } else {
    ExpectCurrentMajorities(candidate);
    world_.Count("stops called safe");
  }
  LogInfo("FAULT ", machine.name(), " is called safe to stop, and stops");
  machine.Terminate();
  machine.down_until = Micros::max();
  stopped_.push_back(&machine);
  return true;
}

void Rollout::ExpectCurrentMajorities(const Candidate& candidate) const {
  for (const auto& [group, voters] : voters_) {
    if (std::ranges::count(voters, candidate.machine) == 0) continue;
    const size_t current = std::ranges::count_if(voters, [&, id = group](const Machine* voter) {
      return voter != candidate.machine && voter->IsResponsive() &&
             ViewsOf(*voter)[id].last_written >= candidate.committed.at(id);
    });
    if (current > voters.size() / 2) continue;
    world_.Fail(candidate.machine->name(), " was called safe to stop, and leaves group ", group,
                " with ", current, " current voters of ", voters.size());
  }
}

// Each group must have a leader that commits all that it had written when it was first seen.
void Rollout::ExpectProgress() {
  world_.RunFor(kSettlingTime);
  const Micros deadline = world_.now() + kLongestStall;
  std::map<std::pair<GroupId, Term>, Index> goals;
  for (auto stalled = voters_; !stalled.empty(); world_.RunFor(kStep)) {
    if (world_.now() > deadline) {
      world_.Fail("group ", stalled.begin()->first, " stalls after a stop that was called safe");
    }
    for (const Machine* machine : fleet_.machines()) {
      if (!machine->IsResponsive()) continue;
      for (const auto& [id, view] : ViewsOf(*machine)) {
        if (!view.leading) continue;
        const Index goal = goals.try_emplace({id, view.term}, view.last_written).first->second;
        if (view.applied >= goal) stalled.erase(id);
      }
    }
  }
}

}  // namespace

void RollOutPastALaggard(World& world, Fleet& fleet) {
  if (fleet.machines().size() >= 3) Rollout(world, fleet).Run();
}

}  // namespace quorate::simulation
