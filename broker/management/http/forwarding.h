#pragma once

#include <optional>
#include <string>

#include "broker/management/http/http.h"

namespace quorate::management {

// For a request from loopback: the host beyond loopback that a proxy says it came from, or nothing
// if no header names one.
//
// A client can add such headers itself, but cannot remove the proxy's. So one is enough to make it
// remote, and its address is empty unless they all agree on it.
std::optional<std::string> FindForwardedHost(const HttpHeaders& headers);

}  // namespace quorate::management
