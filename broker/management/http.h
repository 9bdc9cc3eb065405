#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"

namespace quorate::management {

struct HttpRequest {
  // A HEAD request arrives as GET.
  std::string method;
  // The path and the query, still percent-encoded.
  std::string target;
  std::string authorization;
  std::string body;
  bool from_loopback = false;
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers;
};

// Call it once, from any thread.
using Respond = absl::AnyInvocable<void(HttpResponse)>;

// It must not block.
using HttpHandler = absl::AnyInvocable<void(const HttpRequest&, Respond)>;

}  // namespace quorate::management
