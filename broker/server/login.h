#pragma once

#include <optional>
#include <string_view>

#include "broker/server/client.h"
#include "broker/server/options.h"

// The SASL mechanisms.

namespace quorate::server {

// Those that the client can use, separated by spaces.
std::string_view MechanismsFor(const Client& client);

struct Credentials {
  std::string_view user;
  // Absent if a verified certificate names the user.
  std::optional<std::string_view> password;
};

// Nothing if the client cannot use the mechanism, or its response is malformed. The result views
// `response` or `client`.
std::optional<Credentials> ReadCredentials(std::string_view mechanism, std::string_view response,
                                           const Client& client, const Options& options);

}  // namespace quorate::server
