#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "broker/cli/commands/client_commands.h"

namespace quorate::cli {

struct Restoration {
  std::filesystem::path directory;
  // Absent means the whole virtual host.
  std::optional<std::string> queue;
  // Another name for that queue or virtual host.
  std::optional<std::string> into;
  // The queue may exist already.
  bool append = false;
};

// Puts one queue or one virtual host of a backup into a running cluster, and changes nothing that
// the cluster has.
absl::Status Restore(const Invocation& call, const Restoration& what);

}  // namespace quorate::cli
