#pragma once

#include <string_view>

#include "broker/auth/grants.h"
#include "broker/auth/options.h"
#include "broker/auth/signing_keys.h"

namespace quorate::auth {

// OAuth 2 access tokens in the form of a signed JWT.

inline constexpr size_t kLargestToken = 24 << 10;

// Whether a password has the form of one.
bool IsToken(std::string_view secret);
bool IsSigningAlgorithm(std::string_view name);

// NotFound means that it names a key that `keys` lacks. No error quotes the token.
absl::StatusOr<Grants> ReadToken(std::string_view token, const KeySet& keys,
                                 const TokenOptions& options, WallTime now);

}  // namespace quorate::auth
