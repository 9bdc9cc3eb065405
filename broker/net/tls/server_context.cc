#include "broker/net/tls/server_context.h"

#include <openssl/ssl.h>

#include "base/log.h"

namespace quorate::tls {

absl::StatusOr<WallTime> ServerContext::Use(const Credentials& credentials) {
  const absl::StatusOr<Context> context = MakeContext(credentials);
  if (!context.ok()) return context.status();
  int mode = client_certificate_ == ClientCertificate::kNone ? SSL_VERIFY_NONE : SSL_VERIFY_PEER;
  if (client_certificate_ == ClientCertificate::kRequired) mode |= SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
  SSL_CTX_set_verify(context->handle.get(), mode, nullptr);
  const std::lock_guard lock(mutex_);
  handle_ = context->handle;
  return context->expires;
}

Session ServerContext::NewSession() const {
  const std::lock_guard lock(mutex_);
  Session session(SSL_new(handle_.get()));
  CHECK(session != nullptr);
  SSL_set_accept_state(session.get());
  return session;
}

}  // namespace quorate::tls
