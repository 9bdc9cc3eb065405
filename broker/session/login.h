#pragma once

#include <optional>
#include <string_view>

#include "broker/net/tls/session.h"
#include "broker/session/limits.h"

// The SASL mechanisms.

namespace quorate::session {

// Those that a client can use, separated by spaces.
std::string_view MechanismsFor(const tls::SessionInfo* tls);

struct Credentials {
  std::string_view user;
  // Absent if a verified certificate names the user.
  std::optional<std::string_view> password;
};

// Nothing if the client cannot use the mechanism, or its response is malformed. The result views
// `response` or `tls`.
std::optional<Credentials> ReadCredentials(std::string_view mechanism, std::string_view response,
                                           const tls::SessionInfo* tls,
                                           CertificateLogin certificate_login);

}  // namespace quorate::session
