#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"

namespace quorate::management {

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
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
  HttpHeaders headers;
};

// Call it once, from any thread.
using Respond = absl::AnyInvocable<void(HttpResponse)>;

// It must not block.
using HttpHandler = absl::AnyInvocable<void(HttpRequest, Respond)>;

}  // namespace quorate::management
