#pragma once

#include <string>
#include <vector>

#include "base/fifo.h"
#include "base/loop.h"
#include "simulation/world/usage.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

// How one machine's clocks differ from the true time.
struct Clock {
  Micros uptime{};
  int64_t drift_per_mille = 0;
  Micros wall_skew{};
};

// A thread that the operating system is sometimes slow to run. A task takes the time that it is
// charged (base/work.h), and the run fails if that is too long.
class SimulatedLoop final : public Loop {
 public:
  static constexpr Micros kLongestTask = 25ms;

  // `clock` and `usage` must outlive it, and it must outlive the world's events.
  SimulatedLoop(World& world, std::string owner, const Clock& clock, Usage& usage,
                Micros longest_wait)
      : world_(world),
        owner_(std::move(owner)),
        clock_(clock),
        usage_(usage),
        longest_wait_(longest_wait) {}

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
  void Run(Task task);
  // The world's, and what this loop has worked beyond it.
  Micros TrueTime() const;

  World& world_;
  const std::string owner_;
  const Clock& clock_;
  Usage& usage_;
  const Micros longest_wait_;
  Fifo<Task> waiting_;
  // Its tasks run in one instant of the world, and are paid for afterwards.
  Micros busy_until_{};
  bool is_in_task_ = false;
  bool awake_ = false;
  bool frozen_ = false;
  bool halted_ = false;
};

}  // namespace quorate::simulation
