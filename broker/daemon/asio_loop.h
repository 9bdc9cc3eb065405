#pragma once

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "base/loop.h"

namespace quorate::daemon {

// A Loop on a thread of its own, which sockets can share.
class AsioLoop final : public Loop {
 public:
  ~AsioLoop() override { context_.stop(); }

  // Tasks that were posted earlier run now.
  void Start(const std::string& thread_name) {
    thread_ = std::jthread([this] {
      const auto keep_running = boost::asio::make_work_guard(context_);
      context_.run();
    });
    pthread_setname_np(thread_.native_handle(), thread_name.c_str());
  }

  boost::asio::io_context& context() { return context_; }

  void Post(Task task) override { boost::asio::post(context_, std::move(task)); }

  void PostAfter(Duration delay, Task task) override {
    auto owner = std::make_unique<boost::asio::steady_timer>(context_, delay);
    boost::asio::steady_timer& timer = *owner;
    timer.async_wait([owner = std::move(owner),
                      task = std::move(task)](boost::system::error_code) mutable { task(); });
  }

  Instant Now() const override {
    return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
  }

  WallTime WallNow() const override {
    return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
  }

 private:
  boost::asio::io_context context_{1};
  std::jthread thread_;
};

}  // namespace quorate::daemon
