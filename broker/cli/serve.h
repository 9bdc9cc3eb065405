#pragma once

#include "broker/cli/configuration.h"
#include "broker/cli/keyring.h"

namespace quorate::cli {

// Runs a node, then ends the process: with status 0 after SIGTERM, SIGINT or its removal from the
// cluster, and otherwise with status 1 after a line that says why.
[[noreturn]] void Serve(const Configuration& configuration, Keyring& keyring);

}  // namespace quorate::cli
