#pragma once

#include <optional>
#include <string>

#include "broker/cli/commands/client_commands.h"

namespace quorate::cli {

absl::Status ListLinks(const Invocation& call);

// For the shovel and the upstream of that name, or for all.
absl::Status SetPaused(const Invocation& call, const std::optional<std::string>& name, bool pauses);

}  // namespace quorate::cli
