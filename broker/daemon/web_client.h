#pragma once

#include <string>

#include "broker/auth/provider.h"

namespace quorate::daemon {

// For the identity provider. It trusts the authorities in `ca_file`, or else the system's.
auth::WebClient WebClientFor(std::string ca_file);

}  // namespace quorate::daemon
