#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "broker/cli/commands/client_commands.h"

namespace quorate::cli {

// Copies a running node's data, as of one moment, into `directory`, which must be new or empty.
absl::Status Backup(const Invocation& call, const std::filesystem::path& directory);

}  // namespace quorate::cli
