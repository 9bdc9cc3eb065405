#include "broker/net/tls/credentials.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <ctime>
#include <utility>
#include <vector>

#include "base/files.h"
#include "base/log.h"
#include "broker/net/tls/session.h"

namespace quorate::tls {
namespace {

constexpr size_t kLongestFile = 4 << 20;

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

template <typename... Pieces>
absl::Status Unfit(const Pieces&... pieces) {
  ERR_clear_error();
  return absl::InvalidArgumentError(Text(pieces...));
}

std::unique_ptr<BIO, decltype(&BIO_free)> Reader(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), &BIO_free};
}

// Without it, OpenSSL would ask the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

absl::StatusOr<std::vector<Certificate>> ParseCertificates(const std::string& pem,
                                                           const std::string& file) {
  const auto reader = Reader(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    certificates.emplace_back(next, &X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Unfit(file, " holds a damaged certificate: ", TakeError());
  }
  if (certificates.empty()) return Unfit(file, " holds no certificate in PEM format");
  ERR_clear_error();
  return certificates;
}

WallTime ExpiryOf(const X509* certificate) {
  std::tm parts{};
  ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &parts);
  return WallTime(std::chrono::seconds(timegm(&parts)));
}

absl::Status UseIdentity(const Credentials& credentials, Context& context) {
  const Files& files = credentials.files;
  SSL_CTX* handle = context.handle.get();
  const auto chain = ParseCertificates(credentials.certificate, files.certificate);
  if (!chain.ok()) return chain.status();
  for (const Certificate& certificate : *chain) {
    const bool used = certificate == chain->front()
                          ? SSL_CTX_use_certificate(handle, certificate.get()) == 1
                          : SSL_CTX_add1_chain_cert(handle, certificate.get()) == 1;
    if (!used) return Unfit(files.certificate, " cannot be used: ", TakeError());
    context.expires = std::min(context.expires, ExpiryOf(certificate.get()));
  }
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(Reader(credentials.key).get(), nullptr, NoPassphrase, nullptr),
      &EVP_PKEY_free);
  if (key == nullptr) {
    return Unfit(files.key, " holds no private key in PEM format without a passphrase");
  }
  if (SSL_CTX_use_PrivateKey(handle, key.get()) != 1 || SSL_CTX_check_private_key(handle) != 1) {
    return Unfit(files.key, " is not the key of the first certificate in ", files.certificate);
  }
  return absl::OkStatus();
}

absl::Status Trust(const Credentials& credentials, SSL_CTX* handle) {
  const std::string& file = credentials.files.authorities;
  const auto authorities = ParseCertificates(credentials.authorities, file);
  if (!authorities.ok()) return authorities.status();
  for (const Certificate& authority : *authorities) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(handle), authority.get()) != 1) {
      return Unfit(file, " cannot be used: ", TakeError());
    }
  }
  // Otherwise an intermediate authority would count only with its root, and so with its siblings.
  X509_STORE_set_flags(SSL_CTX_get_cert_store(handle), X509_V_FLAG_PARTIAL_CHAIN);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Credentials> ReadCredentials(const Files& files) {
  Credentials credentials{files};
  for (const auto& [path, contents] : {std::pair(&files.certificate, &credentials.certificate),
                                       std::pair(&files.key, &credentials.key),
                                       std::pair(&files.authorities, &credentials.authorities)}) {
    if (path->empty()) continue;
    absl::StatusOr<std::string> read = ReadTextFile(*path, kLongestFile);
    if (!read.ok()) return read.status();
    *contents = *std::move(read);
  }
  return credentials;
}

namespace {

absl::StatusOr<Context> NewContext(const Credentials& credentials, bool has_identity) {
  ERR_clear_error();
  Context context{{SSL_CTX_new(TLS_method()), &SSL_CTX_free}, WallTime::max()};
  SSL_CTX* handle = context.handle.get();
  if (handle == nullptr) return absl::InternalError(Text("OpenSSL cannot start: ", TakeError()));
  SSL_CTX_set_min_proto_version(handle, TLS1_2_VERSION);
  // A resumed session would skip the check of a certificate that has expired since.
  SSL_CTX_set_session_cache_mode(handle, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(handle, 0);
  // AMQP and HTTP mark their own ends, so a missing close_notify hides nothing.
  SSL_CTX_set_options(handle, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION |
                                  SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(handle, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                               SSL_MODE_RELEASE_BUFFERS);
  absl::Status status = has_identity ? UseIdentity(credentials, context) : absl::OkStatus();
  if (status.ok() && !credentials.files.authorities.empty()) status = Trust(credentials, handle);
  if (!status.ok()) return status;
  return context;
}

}  // namespace

absl::StatusOr<Context> MakeContext(const Credentials& credentials) {
  return NewContext(credentials, /*has_identity=*/true);
}

absl::StatusOr<Context> MakeClientContext(const Credentials& credentials) {
  absl::StatusOr<Context> context = NewContext(credentials, !credentials.files.certificate.empty());
  if (context.ok() && credentials.files.authorities.empty())
    SSL_CTX_set_default_verify_paths(context->handle.get());
  return context;
}

absl::StatusOr<std::string> MarkAuthoritiesTrusted(const Credentials& credentials) {
  const std::string& file = credentials.files.authorities;
  const auto authorities = ParseCertificates(credentials.authorities, file);
  if (!authorities.ok()) return authorities.status();
  const std::unique_ptr<BIO, decltype(&BIO_free)> out(BIO_new(BIO_s_mem()), &BIO_free);
  for (const Certificate& authority : *authorities) {
    if (X509_self_signed(authority.get(), /*verify_signature=*/0) != 1) {
      X509_add1_trust_object(authority.get(), OBJ_nid2obj(NID_anyExtendedKeyUsage));
    }
    if (PEM_write_bio_X509_AUX(out.get(), authority.get()) != 1) {
      return Unfit(file, " cannot be used: ", TakeError());
    }
  }
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(out.get(), &text);
  return std::string(text, size);
}

absl::Status CheckFitForPeers(const Context& context, const std::string& host) {
  SSL_CTX* handle = context.handle.get();
  X509* certificate = SSL_CTX_get0_certificate(handle);
  STACK_OF(X509)* intermediates = nullptr;
  SSL_CTX_get0_chain_certs(handle, static_cast<void*>(&intermediates));
  for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT}) {
    const std::unique_ptr<X509_STORE_CTX, decltype(&X509_STORE_CTX_free)> check(
        X509_STORE_CTX_new(), &X509_STORE_CTX_free);
    X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(handle), certificate, intermediates);
    X509_STORE_CTX_set_purpose(check.get(), purpose);
    if (X509_verify_cert(check.get()) == 1) continue;
    const int error = X509_STORE_CTX_get_error(check.get());
    return Unfit(error == X509_V_ERR_INVALID_PURPOSE
                     ? "it must allow both serverAuth and clientAuth"
                     : X509_verify_cert_error_string(error));
  }
  if (X509_check_ip_asc(certificate, host.c_str(), 0) != 1 &&
      X509_check_host(certificate, host.data(), host.size(), 0, nullptr) != 1) {
    return Unfit("it does not name ", host);
  }
  return absl::OkStatus();
}

}  // namespace quorate::tls
