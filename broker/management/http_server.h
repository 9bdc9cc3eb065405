#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "broker/management/http.h"

namespace quorate::management {

struct HttpLimits {
  // One more takes the place of the connection that has gone longest without a request, so that
  // idle clients cannot lock out a health check.
  size_t connections = 256;
  size_t body_bytes = 1 << 20;
  // For reading a request, idle time before it included, and for writing a response.
  Duration timeout = std::chrono::seconds(30);
};

// Serves HTTP/1.1 on a thread of its own, so that it neither delays messages nor waits for them.
class HttpServer {
 public:
  // Binds the port, or says why it cannot. Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Listen(const std::string& host, uint16_t port,
                                                            HttpLimits limits = {});

  // Closes every connection. No Respond may outlive it.
  virtual ~HttpServer() = default;

  // Call it once. `handler` runs on the server's thread.
  virtual void Start(HttpHandler handler) = 0;

  virtual uint16_t port() const = 0;
};

}  // namespace quorate::management
