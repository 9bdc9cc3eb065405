#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "broker/management/http/http.h"
#include "broker/management/http/upload_budget.h"

namespace quorate::tls {
class ServerContext;
}  // namespace quorate::tls

namespace quorate::management {

struct HttpLimits {
  // One more takes the place of the idle connection that has gone longest without a request, so
  // that idle clients cannot lock out a health check. While few are idle there may be twice as
  // many.
  size_t connections = 256;
  // The request line and all headers. Past it comes 431.
  uint32_t header_bytes = 32 << 10;
  // Room for the largest message in base64, or the definitions of 100,000 queues. Past it comes
  // 413.
  size_t body_bytes = 64 << 20;
  // While other responses of this size in all are leaving, a large one to a GET gets 503, unless it
  // brings its own room.
  size_t held_bytes = 128 << 20;
  // Large bodies wait for it. Servers may share one.
  std::shared_ptr<UploadBudget> uploads = std::make_shared<UploadBudget>(128 << 20);
  // For a TLS handshake, for reading a request, idle time before it included, and for writing a
  // response.
  Duration timeout = std::chrono::seconds(30);
};

// Serves HTTP/1.1 on a thread of its own, so that it neither delays messages nor waits for them.
class HttpServer {
 public:
  // Binds the port, or says why it cannot. Port 0 picks a free one. With `tls`, which outlives
  // the server, it speaks HTTPS.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Listen(
      const std::string& host, uint16_t port, HttpLimits limits = {},
      const tls::ServerContext* tls = nullptr);

  // On a Unix socket that only this user can open.
  static absl::StatusOr<std::unique_ptr<HttpServer>> ListenLocally(const std::string& path,
                                                                   HttpLimits limits);

  // Closes every connection. No Respond may outlive it.
  virtual ~HttpServer() = default;

  // Call it once. `handler` runs on the server's thread, and must answer every request in good
  // time.
  virtual void Start(HttpHandler handler) = 0;

  virtual uint16_t port() const = 0;
};

}  // namespace quorate::management
