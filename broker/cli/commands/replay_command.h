#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "broker/cli/commands/client_commands.h"

namespace quorate::cli {

// Sends dead letters back: all that are ready, if there are no `ids`. Fails if any had to stay.
absl::Status Replay(const Invocation& call, const std::string& queue,
                    const std::vector<std::string>& ids);

}  // namespace quorate::cli
