#include "broker/net/tls/session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

namespace quorate::tls {
namespace {

std::string NameToString(const X509_NAME* name) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> out(BIO_new(BIO_s_mem()), &BIO_free);
  X509_NAME_print_ex(out.get(), name, 0, XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(out.get(), &text);
  return {text, size};
}

std::string CommonName(const X509_NAME* name) {
  const int position = X509_NAME_get_index_by_NID(name, NID_commonName, -1);
  if (position < 0 || X509_NAME_get_index_by_NID(name, NID_commonName, position) >= 0) return "";
  unsigned char* text = nullptr;
  const int size =
      ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, position)));
  if (size < 0) return "";
  std::string common_name(text, text + size);
  OPENSSL_free(text);
  return common_name;
}

}  // namespace

void SessionDeleter::operator()(SSL* session) const { SSL_free(session); }

SessionInfo Describe(const SSL& session) {
  SessionInfo info{SSL_get_version(&session), SSL_get_cipher_name(&session)};
  const X509* peer = SSL_get0_peer_certificate(&session);
  if (peer != nullptr && SSL_get_verify_result(&session) == X509_V_OK) {
    info.peer_subject = NameToString(X509_get_subject_name(peer));
    info.peer_issuer = NameToString(X509_get_issuer_name(peer));
    info.peer_common_name = CommonName(X509_get_subject_name(peer));
  }
  return info;
}

std::string FailureOf(const SSL& session) {
  const std::string error = TakeError();
  const auto verdict = SSL_get_verify_result(&session);
  return verdict == X509_V_OK ? error : X509_verify_cert_error_string(verdict);
}

std::string TakeError() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "the connection was closed";
}

}  // namespace quorate::tls
