#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "broker/cli/commands/client_commands.h"

namespace quorate::cli {

// Copies a running cluster, as of one moment, into `directory`, which must be new or empty. After
// a failure it is empty or gone.
absl::Status Backup(const Invocation& call, const std::filesystem::path& directory);

// Reads all of a backup, and lists its queues.
absl::Status VerifyBackup(const std::filesystem::path& directory);

}  // namespace quorate::cli
