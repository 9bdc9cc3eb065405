#include "simulation/world/simulated_loop.h"

#include <utility>

namespace quorate::simulation {
namespace {

constexpr std::chrono::sys_days kFirstDay{std::chrono::year(2030) / 1 / 1};

}  // namespace

void SimulatedLoop::Post(Task task) {
  if (halted_) return;
  waiting_.push_back(std::move(task));
  Wake();
}

void SimulatedLoop::PostAfter(Duration delay, Task task) {
  const Micros true_delay = Micros(delay) * 1000 / (1000 + clock_.drift_per_mille) + 2us;
  world_.After(true_delay, [this, task = std::move(task)]() mutable { Post(std::move(task)); });
}

Instant SimulatedLoop::Now() const {
  const Micros passed = world_.now() * (1000 + clock_.drift_per_mille) / 1000;
  return Instant(std::chrono::floor<Duration>(clock_.uptime + passed));
}

WallTime SimulatedLoop::WallNow() const {
  return kFirstDay + std::chrono::floor<Duration>(world_.now() + clock_.wall_skew);
}

void SimulatedLoop::SetFrozen(bool frozen) {
  frozen_ = frozen;
  Wake();
}

void SimulatedLoop::Halt() {
  halted_ = true;
  waiting_.clear();
}

void SimulatedLoop::Wake() {
  if (frozen_ || std::exchange(awake_, true)) return;
  world_.After(world_.Between(1us, world_.OneIn(50) ? longest_wait_ : 30us),
               [this] { RunWaiting(); });
}

void SimulatedLoop::RunWaiting() {
  awake_ = false;
  if (frozen_) return;
  world_.SetActor(owner_);
  running_.swap(waiting_);
  for (Task& task : running_) std::exchange(task, nullptr)();
  running_.clear();
}

}  // namespace quorate::simulation
