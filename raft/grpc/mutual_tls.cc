#include "raft/grpc/mutual_tls.h"

#include <grpc/grpc.h>

#include <utility>

#include "base/log.h"

namespace quorate::raft {
namespace {

// Only gRPC's C interface can be handed new certificates. Its C++ one watches files itself, and so
// would use a pair that nobody has checked.
class FetchingCredentials final : public grpc::ServerCredentials {
 public:
  FetchingCredentials(grpc_ssl_server_certificate_config_callback fetch, void* argument)
      : credentials_(grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(
                GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, fetch, argument))) {}
  ~FetchingCredentials() override { grpc_server_credentials_release(credentials_); }

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& processor) override {
    CHECK(processor == nullptr);
  }

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), credentials_);
  }

  grpc_server_credentials* const credentials_;
};

}  // namespace

void MutualTls::Replace(PeerCertificates certificates) {
  const std::lock_guard lock(mutex_);
  certificates_ = std::move(certificates);
  fetched_ = false;
}

std::shared_ptr<grpc::ChannelCredentials> MutualTls::ForDialling() {
  const std::lock_guard lock(mutex_);
  return grpc::SslCredentials({.pem_root_certs = certificates_.authorities,
                               .pem_private_key = certificates_.key,
                               .pem_cert_chain = certificates_.certificate});
}

std::shared_ptr<grpc::ServerCredentials> MutualTls::ForListening() {
  return std::make_shared<FetchingCredentials>(&MutualTls::Fetch, this);
}

grpc_ssl_certificate_config_reload_status MutualTls::Fetch(
    void* self, grpc_ssl_server_certificate_config** config) {
  auto& tls = *static_cast<MutualTls*>(self);
  const std::lock_guard lock(tls.mutex_);
  if (std::exchange(tls.fetched_, true)) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  const PeerCertificates& current = tls.certificates_;
  const grpc_ssl_pem_key_cert_pair pair{current.key.c_str(), current.certificate.c_str()};
  *config = grpc_ssl_server_certificate_config_create(current.authorities.c_str(), &pair, 1);
  return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

}  // namespace quorate::raft
