#pragma once

#include "broker/cli/rabbitmqctl/request.h"

namespace quorate::cli::rabbitmqctl {

// The limits of one user or virtual host. `kind` is "user" or "vhost".

Json LimitsOf(Request& request, const std::string& kind, const std::string& name);
// Removes those that `wanted` lacks.
void ReplaceLimits(Request& request, const std::string& kind, const std::string& name,
                   const Json& wanted);
void ListAllLimits(Request& request, const std::string& kind);
void PrintLimits(Request& request, const std::string& text);

}  // namespace quorate::cli::rabbitmqctl
