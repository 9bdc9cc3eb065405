#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "base/loop.h"

namespace quorate::auth {

// Threads for work that would hold up a loop. Thread-safe. Tasks that are still waiting when it is
// destroyed never run.
class Workers {
 public:
  explicit Workers(size_t threads);

  void Post(Task task);
  size_t waiting() const;

 private:
  void Work(const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<Task> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace quorate::auth
