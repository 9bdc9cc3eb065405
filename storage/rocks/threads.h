#pragma once

#include <pthread.h>

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/loop.h"

namespace quorate::storage {

template <typename Body>
std::jthread StartThread(const char* name, Body body) {
  std::jthread thread(std::move(body));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

// Hands items from any thread to workers.
template <typename Item>
class WorkQueue {
 public:
  void Push(Item item) {
    {
      const std::scoped_lock lock(mutex_);
      items_.push_back(std::move(item));
    }
    changed_.notify_one();
  }

  // Waits for items and moves up to `most` into `taken`. Returns false once closed and empty.
  bool Take(size_t most, std::vector<Item>& taken) {
    taken.clear();
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return closed_ || !items_.empty(); });
    for (; !items_.empty() && taken.size() < most; items_.pop_front()) {
      taken.push_back(std::move(items_.front()));
    }
    return !taken.empty();
  }

  // Returns false if Take() would still wait after that long.
  bool Await(Duration patience) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, patience, [this] { return closed_ || !items_.empty(); });
  }

  void Close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> items_;
  bool closed_ = false;
};

// Threads that share the copying and checksumming of a large commit, which would otherwise cap a
// node at what one core can write. For one caller at a time.
class Crew {
 public:
  // The caller's thread is one of them.
  explicit Crew(size_t size);
  ~Crew() { jobs_.Close(); }

  size_t size() const { return helpers_.size() + 1; }
  // How many are worth waking for work on that many bytes.
  size_t HandsFor(size_t bytes) const;
  // Runs job(0) to job(hands - 1) side by side, and waits for them.
  void Run(size_t hands, absl::FunctionRef<void(size_t hand)> job);

 private:
  WorkQueue<Task> jobs_;
  std::vector<std::jthread> helpers_;
};

}  // namespace quorate::storage
