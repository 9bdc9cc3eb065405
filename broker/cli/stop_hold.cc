#include "broker/cli/stop_hold.h"

#include <chrono>
#include <future>
#include <string>
#include <thread>
#include <utility>

#include "base/log.h"
#include "broker/cli/random_seed.h"
#include "broker/cli/stop_signal.h"
#include "broker/cli/values.h"

namespace quorate::cli {
namespace {

constexpr Duration kHoldStep{50};
// The pause is random, since two nodes that ask at the same moment refuse each other.
constexpr int kMostStepsBetweenQuestions = 12;
// Steps are counted, so that a process that was paused is not taken for one that hangs.
constexpr int kMostUnansweredSteps = 600;
constexpr Duration kReminderPeriod = std::chrono::minutes(1);

std::future<std::string> AskToStop(cluster::Node& node) {
  std::promise<std::string> promise;
  std::future<std::string> answer = promise.get_future();
  node.AskToStop([promise = std::move(promise)](std::string obstacle) mutable {
    promise.set_value(std::move(obstacle));
  });
  return answer;
}

}  // namespace

void HoldStop(cluster::Node& node, Duration limit, absl::FunctionRef<void()> upkeep) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  Clock::time_point next_reminder = start;
  std::future<std::string> answer = AskToStop(node);
  int pause = 0;
  for (int steps = 0; !IsStopUrgent(); ++steps) {
    if (std::chrono::floor<Duration>(Clock::now() - start) >= limit) {
      LogWarning("--stop-wait has passed, so this node stops although others may need it");
      return;
    }
    upkeep();
    if (!answer.valid()) {
      std::this_thread::sleep_for(kHoldStep);
      if (steps > pause) answer = AskToStop(node);
    } else if (answer.wait_for(kHoldStep) == std::future_status::ready) {
      const std::string obstacle = answer.get();
      if (obstacle.empty()) return;
      steps = 0;
      pause = static_cast<int>(RandomSeed() % kMostStepsBetweenQuestions);
      if (Clock::now() < next_reminder) continue;
      next_reminder = Clock::now() + kReminderPeriod;
      LogWarning("holding the stop for up to ", FormatDuration(limit), ", because ", obstacle,
                 ". SIGINT stops this node at once");
    } else if (steps >= kMostUnansweredSteps) {
      LogWarning("this node does not respond, so its stop is held no longer");
      return;
    }
  }
}

}  // namespace quorate::cli
