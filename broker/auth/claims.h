#pragma once

#include <nlohmann/json_fwd.hpp>

#include "broker/auth/grants.h"
#include "broker/auth/options.h"

namespace quorate::auth {

// What a token's claims allow, as RabbitMQ reads them.

// The words of a string, or the strings of an array. Dots in `path` lead into objects, and into
// each object of an array, unless a claim has that whole name.
std::vector<std::string> WordsAt(const nlohmann::json& claims, const std::string& path);

Grants GrantsOf(const nlohmann::json& claims, const TokenOptions& options,
                std::optional<WallTime> expiry);

}  // namespace quorate::auth
