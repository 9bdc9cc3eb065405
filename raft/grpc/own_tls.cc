#include "raft/grpc/own_tls.h"

#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_certificate_verifier.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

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

}  // namespace quorate::raft
