#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"

namespace quorate::management {

// How long a request may wait for its turn or for memory. Then it gets 503.
inline constexpr std::chrono::seconds kLongestWait{20};

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  // The first header of that name, which is in lower case; empty if there is none.
  std::string_view Header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return {};
  }

  // A HEAD request arrives as GET.
  std::string method;
  // The path and the query, still percent-encoded.
  std::string target;
  std::string authorization;
  std::string body;
  bool from_loopback = false;
  // The client's address, without its port.
  std::string peer_host;
  // Names are in lower case.
  HttpHeaders headers;
  // It came over TLS.
  bool encrypted = false;
  // A large body counts against a budget for as long as this lasts.
  std::shared_ptr<void> upload;
  // Becomes true if the client is found to have hung up. It may be null.
  std::shared_ptr<const std::atomic<bool>> abandoned;
  // Then it comes from the node's own user, or from root.
  bool from_local_socket = false;
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
  HttpHeaders headers;
  // If the body counts against a budget of the handler's. It lasts until the socket has taken that.
  std::shared_ptr<void> room;
};

// Call it once, from any thread.
using Respond = absl::AnyInvocable<void(HttpResponse)>;

// It must not block.
using HttpHandler = absl::AnyInvocable<void(HttpRequest, Respond)>;

}  // namespace quorate::management
