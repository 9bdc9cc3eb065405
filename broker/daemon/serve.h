#pragma once

#include "broker/cli/settings/configuration.h"
#include "broker/daemon/keyring.h"

namespace quorate::daemon {

// Runs a node, then ends the process: with status 0 after SIGTERM, SIGINT or its removal from the
// cluster, and otherwise with status 1 after a line that says why.
[[noreturn]] void Serve(const cli::Configuration& configuration, Keyring& keyring);

}  // namespace quorate::daemon
