#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

// Files that an operator provides. An error's message names the file and the cause.

namespace quorate {

// Refuses a file of more than `limit` bytes.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, size_t limit);

absl::StatusOr<std::string> ReadStandardInput(size_t limit);

// Also drops a UTF-8 byte-order mark, and refuses UTF-16.
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path, size_t limit);

}  // namespace quorate
