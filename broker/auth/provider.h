#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "broker/auth/options.h"
#include "broker/auth/signing_keys.h"
#include "broker/auth/workers.h"

namespace quorate::auth {

// Gets `url`, or posts `form` to it if there is one, and gives the body of a successful answer. It
// blocks for a few seconds at most. Unavailable means that no answer came.
using WebClient =
    std::function<absl::StatusOr<std::string>(const std::string& url, const std::string& form)>;

// The OpenID provider, as a node sees it: its endpoints, and its keys as they change. It asks on
// threads of its own, and callbacks run there. Thread-safe.
class Provider {
 public:
  static constexpr Duration kRefreshPeriod = std::chrono::minutes(1);
  // So that tokens with made-up keys cannot be used to flood the provider.
  static constexpr Duration kLeastPause = std::chrono::seconds(1);

  struct Endpoints {
    std::string keys;
    std::string authorization;
    std::string token;
  };

  Provider(const TokenOptions& options, SigningKeys& keys, WebClient web);

  // Empty until they have been discovered.
  Endpoints endpoints() const;
  // `done` runs after the next attempt to fetch the keys.
  void RefreshKeys(absl::AnyInvocable<void(const absl::Status&)> done);
  // Posts to the token endpoint.
  void AskForToken(std::string form, absl::AnyInvocable<void(absl::StatusOr<std::string>)> done);

 private:
  absl::Status Discover();
  absl::Status FetchKeys();
  void Watch(const std::stop_token& stop);

  const TokenOptions& options_;
  SigningKeys& keys_;
  const WebClient web_;
  mutable std::mutex mutex_;
  std::condition_variable_any is_wanted_;
  Endpoints endpoints_;
  std::vector<absl::AnyInvocable<void(const absl::Status&)>> waiting_;
  Workers sign_ins_{2};
  std::jthread watcher_;
};

}  // namespace quorate::auth
