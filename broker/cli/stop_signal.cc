#include "broker/cli/stop_signal.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace quorate::cli {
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

}  // namespace quorate::cli
