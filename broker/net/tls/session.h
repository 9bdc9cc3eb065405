#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>

namespace quorate::tls {

struct SessionDeleter {
  void operator()(SSL* session) const;
};

// One connection's TLS state. Give it a socket or BIOs, or release() it to an asio::ssl::stream.
using Session = std::unique_ptr<SSL, SessionDeleter>;

// What a finished handshake settled.
struct SessionInfo {
  // "TLSv1.3"
  std::string protocol;
  std::string cipher;
  // These are empty unless the peer showed a certificate, which has then been verified. Subject and
  // issuer are in the form of RFC 4514, with UTF-8 left as it is.
  std::string peer_subject;
  std::string peer_issuer;
  // Empty too if the subject has several.
  std::string peer_common_name;
};

SessionInfo Describe(const SSL& session);

// Why the last call on `session` failed, such as "certificate has expired". Call it on the same
// thread, whose queue of OpenSSL errors it empties.
std::string FailureOf(const SSL& session);

// The same for a call that concerned no session.
std::string TakeError();

}  // namespace quorate::tls
