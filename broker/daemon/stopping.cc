#include "broker/daemon/stopping.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/files.h"
#include "base/log.h"
#include "base/random_seed.h"
#include "broker/cli/settings/values.h"

namespace quorate::daemon {
namespace {

std::atomic<bool> is_stop_urgent = false;

int StopEvent() {
  static const int event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return event;
}

void HandleStopSignals(void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGTERM, SIGINT}) sigaction(number, &action, nullptr);
}

}  // namespace

void ExitOnStopSignal() {
  HandleStopSignals([](int) { std::_Exit(EXIT_SUCCESS); });
}

void DeferStopSignal() {
  // A handler must not be the one to create it.
  StopEvent();
  HandleStopSignals([](int number) {
    if (number == SIGINT) is_stop_urgent = true;
    eventfd_write(StopEvent(), 1);
  });
}

void RequestStop() {
  is_stop_urgent = true;
  eventfd_write(StopEvent(), 1);
}

bool IsStopUrgent() { return is_stop_urgent; }

bool WaitForStop(Duration timeout) {
  pollfd event{StopEvent(), POLLIN};
  return poll(&event, 1, static_cast<int>(timeout.count())) > 0;
}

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
      LogWarning("holding the stop for up to ", cli::FormatDuration(limit), ", because ", obstacle,
                 ". SIGINT stops this node at once");
    } else if (steps >= kMostUnansweredSteps) {
      LogWarning("this node does not respond, so its stop is held no longer");
      return;
    }
  }
}

absl::Status RestartProcess() {
  absl::StatusOr<std::string> command_line = ReadFile("/proc/self/cmdline", size_t{16} << 20);
  if (!command_line.ok()) return command_line.status();
  std::vector<char*> arguments;
  for (size_t start = 0; start < command_line->size();) {
    arguments.push_back(&(*command_line)[start]);
    start += std::char_traits<char>::length(arguments.back()) + 1;
  }
  arguments.push_back(nullptr);

  // By its own name, which is how process lists show it.
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  // Ports and the lock on the data directory must not outlive this run.
  if (close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC) == 0) {
    execv(program.c_str(), arguments.data());
  }
  return absl::UnavailableError(Text("cannot restart (", std::generic_category().message(errno),
                                     "). Start the node again, and it will go on from here"));
}

}  // namespace quorate::daemon
