#include "raft/grpc/mutual_tls.h"

#include <grpc/grpc.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_certificate_verifier.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/log.h"

namespace quorate::raft {
namespace {

std::string PemOf(absl::FunctionRef<int(BIO*)> write) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> out(BIO_new(BIO_s_mem()), &BIO_free);
  CHECK(write(out.get()) == 1);
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(out.get(), &text);
  return {text, size};
}

}  // namespace

OwnTls::OwnTls() {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), &EVP_PKEY_free);
  const std::unique_ptr<X509, decltype(&X509_free)> owner(X509_new(), &X509_free);
  X509* certificate = owner.get();
  CHECK(key != nullptr && certificate != nullptr);
  X509_NAME* name = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("quorate"), -1, -1, 0);
  X509_set_issuer_name(certificate, name);
  ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1);
  ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z");
  ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z");
  X509_set_pubkey(certificate, key.get());
  CHECK(X509_sign(certificate, key.get(), EVP_sha256()) > 0);
  certificate_ = PemOf([&](BIO* out) { return PEM_write_bio_X509(out, certificate); });
  key_ = PemOf([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::shared_ptr<grpc::ChannelCredentials> OwnTls::ForDialling() const {
  namespace api = grpc::experimental;
  api::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(std::make_shared<api::StaticDataCertificateProvider>(
      certificate_, std::vector<api::IdentityKeyCertPair>{{key_, certificate_}}));
  options.watch_identity_key_cert_pairs();
  // Without roots of its own, gRPC would load the system's.
  options.watch_root_certs();
  options.set_verify_server_certs(false);
  options.set_certificate_verifier(std::make_shared<api::NoOpCertificateVerifier>());
  options.set_check_call_host(false);
  return api::TlsCredentials(options);
}

std::shared_ptr<grpc::ServerCredentials> OwnTls::ForListening() const {
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_BUT_DONT_VERIFY);
  options.pem_key_cert_pairs.push_back({key_, certificate_});
  return grpc::SslServerCredentials(options);
}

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
