#include "broker/session/teardown.h"

#include <utility>

namespace quorate::session {

void Teardown::Add(Task cancel, Task release) {
  cancels_.push_back(std::move(cancel));
  releases_.push_back(std::move(release));
  send_.Schedule();
}

void Teardown::OnAnswered() {
  if (--unanswered_ == 0) send_.Schedule();
}

void Teardown::Send() {
  while (unanswered_ < kMostAtOnce && !releases_.empty()) {
    Fifo<Task>& steps = cancels_.empty() ? releases_ : cancels_;
    Task step = std::move(steps.front());
    steps.pop_front();
    if (steps.empty()) steps.clear();
    ++unanswered_;
    step();
  }
}

}  // namespace quorate::session
