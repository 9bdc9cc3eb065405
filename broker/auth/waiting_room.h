#pragma once

#include <cstddef>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "broker/auth/authenticator.h"

namespace quorate::auth {

// Counts the logins that wait for another service, so that one host beyond loopback cannot take
// every place. Thread-safe.
class WaitingRoom {
 public:
  static constexpr size_t kPlaces = 256;
  static constexpr size_t kPlacesPerHost = 64;

  // Whom a login counts against.
  static std::string HostOf(const Login& login) {
    return std::string(login.loopback ? "" : login.host);
  }

  // False if there is no place for it.
  bool Enter(const std::string& host) {
    const std::scoped_lock lock(mutex_);
    if (total_ == kPlaces || (!host.empty() && by_host_[host] == kPlacesPerHost)) return false;
    ++total_;
    ++by_host_[host];
    return true;
  }

  void Leave(const std::string& host) {
    const std::scoped_lock lock(mutex_);
    --total_;
    if (--by_host_[host] == 0) by_host_.erase(host);
  }

 private:
  std::mutex mutex_;
  size_t total_ = 0;
  absl::flat_hash_map<std::string, size_t> by_host_;
};

}  // namespace quorate::auth
