#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/auth/options.h"

namespace quorate::auth {

// One conversation with an LDAP server. It blocks.

// `pattern` with ${username} and ${user_dn} filled in, so that neither can be more than a value.
std::string FillFilter(std::string_view pattern, std::string_view user, std::string_view dn);
std::string FillDn(std::string_view pattern, std::string_view user);
// The one spelling of a DN, or nothing if it is none.
std::optional<std::string> CanonicalDn(const std::string& dn);

// Gives the canonical DNs of the user's groups. Without a password it only looks the user up.
// Unauthenticated means that the user or the password is wrong, and Unavailable that the server
// could not say.
absl::StatusOr<std::vector<std::string>> AskDirectory(const DirectoryOptions& options,
                                                      const std::string& url,
                                                      const std::string& user,
                                                      const std::optional<std::string>& password);

}  // namespace quorate::auth
