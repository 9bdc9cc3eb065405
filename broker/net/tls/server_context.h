#pragma once

#include <mutex>

#include "absl/status/statusor.h"
#include "broker/net/tls/credentials.h"
#include "broker/net/tls/session.h"

namespace quorate::tls {

// Whether a listener asks for one. One that is shown must be signed by the authorities.
enum class ClientCertificate { kNone, kOptional, kRequired };

// The TLS settings of one listener, whose credentials can be replaced while it runs. Thread-safe.
class ServerContext {
 public:
  explicit ServerContext(ClientCertificate client_certificate = ClientCertificate::kNone)
      : client_certificate_(client_certificate) {}

  // Takes effect for later sessions, and returns when the certificate expires. After an error the
  // earlier credentials stay in use.
  absl::StatusOr<WallTime> Use(const Credentials& credentials);

  // Returns a session that is ready to accept. Use() must have succeeded. It allows partial writes,
  // retried from a buffer that has moved, and holds no buffers while idle.
  Session NewSession() const;

 private:
  const ClientCertificate client_certificate_;
  mutable std::mutex mutex_;
  std::shared_ptr<SSL_CTX> handle_;
};

}  // namespace quorate::tls
