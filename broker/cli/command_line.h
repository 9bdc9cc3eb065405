#pragma once

#include "broker/cli/commands/serve_command.h"

namespace quorate::cli {

// Does what the arguments say, and returns the exit status.
int RunCommandLine(int argument_count, char** arguments, Daemon& daemon);

}  // namespace quorate::cli
