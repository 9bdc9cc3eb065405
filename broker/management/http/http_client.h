#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "broker/management/http/http.h"
#include "broker/net/tls/session.h"

namespace quorate::management {

struct ClientTls {
  // The authorities to trust, in PEM. Empty means the system's.
  std::string ca_file;
};

// It trusts only a certificate that names `host`.
absl::StatusOr<tls::Session> NewClientSession(const ClientTls& options, const std::string& host);

struct HttpPeer {
  std::string host;
  uint16_t port = 0;
  // With it, the server's certificate must name `host`.
  std::optional<ClientTls> tls;
  // A Unix socket, to use instead.
  std::string local_socket;
};

// Sends one request and blocks until the response, whatever its status. Unavailable means that none
// came.
absl::StatusOr<HttpResponse> Fetch(const HttpPeer& peer, const HttpRequest& request,
                                   Duration timeout, size_t largest_response = size_t{1} << 30);

bool IsListening(const std::string& local_socket);

}  // namespace quorate::management
