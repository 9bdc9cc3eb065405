#pragma once

#include <string>
#include <vector>

#include "base/loop.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

// How one machine's clocks differ from the true time.
struct Clock {
  Micros uptime{};
  int64_t drift_per_mille = 0;
  Micros wall_skew{};
};

// A thread that the operating system is sometimes slow to run.
class SimulatedLoop final : public Loop {
 public:
  // `clock` must outlive it, and it must outlive the world's events.
  SimulatedLoop(World& world, std::string owner, const Clock& clock, Micros longest_wait)
      : world_(world), owner_(std::move(owner)), clock_(clock), longest_wait_(longest_wait) {}

  void Post(Task task) override;
  void PostAfter(Duration delay, Task task) override;
  Instant Now() const override;
  WallTime WallNow() const override;

  void SetFrozen(bool frozen);
  // Drops every task, now and from now on. Not from one of its own tasks.
  void Halt();

 private:
  void Wake();
  void RunWaiting();

  World& world_;
  const std::string owner_;
  const Clock& clock_;
  const Micros longest_wait_;
  std::vector<Task> waiting_;
  std::vector<Task> running_;
  bool awake_ = false;
  bool frozen_ = false;
  bool halted_ = false;
};

}  // namespace quorate::simulation
