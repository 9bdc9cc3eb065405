#pragma once

#include "absl/status/status.h"

namespace quorate::cli {

// Runs the program again in this process, with the same arguments, as if it had been killed and
// started. It returns only if that fails.
absl::Status RestartProcess();

}  // namespace quorate::cli
