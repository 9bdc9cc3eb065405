#pragma once

#include "broker/cli/client_command.h"

namespace quorate::cli {

void AddLinks(CLI::App& app, Action& action);
void AddMigrate(CLI::App& app, Action& action);

}  // namespace quorate::cli
