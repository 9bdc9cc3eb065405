#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace quorate::raft {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

// The cluster port. It accepts connections, and tells TLS from clear text by their first byte.
// gRPC's own listener could not, and would open the IPv6 port for 0.0.0.0.
class Doorway {
 public:
  struct Visitor {
    Descriptor socket;
    // HOST:PORT
    std::string source;
    std::chrono::steady_clock::time_point deadline;
    bool speaks_tls = false;
  };

  // Listens on every address of HOST:PORT and no other, or says why it cannot. [::] includes IPv4.
  static absl::StatusOr<std::unique_ptr<Doorway>> Open(const std::string& address);
  // Closes the port. Afterwards `receive` is not called.
  ~Doorway();

  // Calls `receive` on a thread of its own, with sockets from which nothing has been taken.
  void Start(std::function<void(Visitor)> receive);

  uint16_t port() const { return port_; }
  bool is_loopback() const { return is_loopback_; }

 private:
  Doorway();

  // Returns false once it should stop.
  bool Attend();
  void Accept(const Descriptor& listener);

  std::vector<Descriptor> listeners_;
  uint16_t port_ = 0;
  bool is_loopback_ = true;
  Descriptor stop_;
  std::function<void(Visitor)> receive_;
  // Those that have sent nothing yet, oldest first.
  std::deque<Visitor> silent_;
  std::thread thread_;
};

}  // namespace quorate::raft
