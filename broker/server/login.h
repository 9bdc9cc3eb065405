#pragma once

#include <optional>
#include <string_view>

#include "broker/server/socket.h"

namespace quorate::server {

inline constexpr std::string_view kLoginMechanisms = "PLAIN AMQPLAIN";

struct Credentials {
  std::string_view user;
  std::string_view password;
};

// Nothing if the mechanism is not one of kLoginMechanisms, or its response is malformed. The result
// views `response`.
std::optional<Credentials> ReadCredentials(std::string_view mechanism, std::string_view response);

// Only guest may, with the password guest, and only from this machine.
bool MayLogIn(const Credentials& credentials, const Peer& peer);

}  // namespace quorate::server
