#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

// Files that hold secrets. What an editor adds around one is no part of it, and no error quotes
// one.

namespace quorate::cli {

// One line.
absl::StatusOr<std::string> ReadPassword(const std::string& path);

// One line, or two during a rotation, each of at least 16 characters.
absl::StatusOr<std::vector<std::string>> ReadClusterSecrets(const std::string& path);

}  // namespace quorate::cli
