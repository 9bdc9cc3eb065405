#pragma once

#include <vector>

#include "broker/cli/settings/configuration.h"
#include "broker/cli/settings/settings.h"

namespace quorate::cli {

std::vector<Setting> TokenSettings(Configuration& configuration);
std::vector<Setting> DirectorySettings(Configuration& configuration);

// Checks those against each other, and reads their secrets.
absl::Status CompleteSignOn(Configuration& configuration);

}  // namespace quorate::cli
