#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "broker/management/http/http.h"

namespace quorate::management {

struct ClientTls {
  // The authorities to trust, in PEM. Empty means the system's.
  std::string ca_file;
};

// Sends one request and blocks until the response, whatever its status. Unavailable means that none
// came. With `tls`, the server's certificate must name `host`.
absl::StatusOr<HttpResponse> Fetch(const std::string& host, uint16_t port,
                                   const HttpRequest& request, Duration timeout,
                                   const std::optional<ClientTls>& tls = std::nullopt);

}  // namespace quorate::management
