#pragma once

#include <string>
#include <vector>

#include "base/time.h"
#include "broker/auth/grants.h"
#include "broker/auth/password.h"

namespace quorate::auth {

// How OAuth 2 access tokens are checked. They are off without `resource_server_id`.
struct TokenOptions {
  std::string resource_server_id;
  // For `authorization_details`.
  std::string resource_server_type;
  std::string issuer;
  // What `iss` may be. Empty allows any.
  std::vector<std::string> token_issuers;
  std::string jwks_url;
  std::vector<std::string> key_files;
  std::string ca_file;
  // Empty allows all that sign.
  std::vector<std::string> algorithms;
  bool verify_audience = true;
  // Absent for the resource server's id and a dot.
  std::optional<std::string> scope_prefix;
  // Besides `scope`. Dots lead into objects.
  std::vector<std::string> scope_claims;
  std::vector<std::string> username_claims;
  std::vector<Alias> aliases;
  // The console's, at the provider.
  std::string client_id;
  std::string client_secret;
  std::string console_scopes = "openid profile";
};

enum class DirectoryTls { kStartTls, kOff };
enum class DirectoryRights { kGroups, kBuiltIn };

// How passwords are checked by LDAP. It is off without `urls`.
struct DirectoryOptions {
  std::vector<std::string> urls;
  // For ldap:// addresses.
  DirectoryTls tls = DirectoryTls::kStartTls;
  std::string ca_file;
  // The account that searches. Without one, the user's own does.
  std::string bind_dn;
  std::string bind_password;
  // In the rest, ${username} and ${user_dn} are filled in.
  std::string user_dn;
  std::string user_base;
  std::string user_filter = "(uid=${username})";
  std::string group_base;
  std::string group_filter =
      "(|(member=${user_dn})(uniqueMember=${user_dn})(memberUid=${username}))";
  // By a group's DN, or * for everyone.
  std::vector<Alias> groups;
  DirectoryRights rights = DirectoryRights::kGroups;
  Duration timeout = std::chrono::seconds(3);
  Duration cache = std::chrono::minutes(1);
};

struct Options {
  Hashing hashing = Hashing::kArgon2id;
  bool guest_from_anywhere = false;
  bool built_in_logins = true;
  TokenOptions tokens;
  DirectoryOptions directory;
};

}  // namespace quorate::auth
