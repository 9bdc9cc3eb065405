#pragma once

#include <filesystem>
#include <istream>
#include <ostream>

#include "absl/status/status.h"

namespace quorate::cli {

// Turns a stopped node's data into a cluster of that node alone. It first says what may be lost
// and, unless `confirmed`, asks.
absl::Status Recover(const std::filesystem::path& data_directory, bool confirmed, std::istream& in,
                     std::ostream& out);

}  // namespace quorate::cli
