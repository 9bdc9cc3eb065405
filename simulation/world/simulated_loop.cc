#include "simulation/world/simulated_loop.h"

#include <algorithm>
#include <utility>

#include "base/work.h"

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
  world_.After(TrueTime() - world_.now() + true_delay,
               [this, task = std::move(task)]() mutable { Post(std::move(task)); });
}

Instant SimulatedLoop::Now() const {
  const Micros passed = TrueTime() * (1000 + clock_.drift_per_mille) / 1000;
  return Instant(std::chrono::floor<Duration>(clock_.uptime + passed));
}

WallTime SimulatedLoop::WallNow() const {
  return kFirstDay + std::chrono::floor<Duration>(TrueTime() + clock_.wall_skew);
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
  if (world_.now() < busy_until_) {
    return world_.After(busy_until_ - world_.now(), [this] { RunWaiting(); });
  }
  awake_ = false;
  if (frozen_) return;
  world_.SetActor(owner_);
  // A longer run would let this clock get noticeably ahead of what the tasks send.
  for (size_t left = waiting_.size(); left > 0 && busy_until_ < world_.now() + 1ms; --left) {
    Task task = std::move(waiting_.front());
    waiting_.pop_front();
    Run(std::move(task));
  }
  if (!waiting_.empty()) Wake();
}

void SimulatedLoop::Run(Task task) {
  charged_work = {};
  is_in_task_ = true;
  std::exchange(task, nullptr)();
  busy_until_ = TrueTime();
  is_in_task_ = false;
  ++usage_.tasks;
  usage_.charged += charged_work;
  if (charged_work > kLongestTask) {
    world_.Fail("one task held a loop for ", charged_work / 1ms, " ms");
  }
  if (charged_work > kSlice) world_.Count("tasks that took more than a slice");
}

Micros SimulatedLoop::TrueTime() const {
  return std::max(world_.now(), busy_until_) +
         (is_in_task_ ? std::chrono::floor<Micros>(charged_work) : 0us);
}

}  // namespace quorate::simulation
