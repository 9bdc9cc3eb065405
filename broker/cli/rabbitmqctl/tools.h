#pragma once

#include <string_view>

namespace quorate::cli::rabbitmqctl {

// RabbitMQ's command-line tools, which the binary is when it is run under their names. Any of them
// takes the commands of all.

bool IsTool(std::string_view program);

// Returns the exit status.
int RunTool(std::string_view program, int argument_count, char** arguments);

}  // namespace quorate::cli::rabbitmqctl
