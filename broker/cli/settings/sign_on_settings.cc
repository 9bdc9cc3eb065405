#include "broker/cli/settings/sign_on_settings.h"

#include <boost/url/parse.hpp>

#include "absl/strings/str_split.h"
#include "base/files.h"
#include "broker/auth/ldap_query.h"
#include "broker/auth/token.h"
#include "broker/cli/settings/secrets.h"
#include "broker/cli/settings/setting_makers.h"

namespace quorate::cli {
namespace {

using Items = std::vector<std::string>;

Items ItemsOf(std::string_view list, const char* separators) {
  Items items = absl::StrSplit(ToAbsl(list), absl::ByAnyChar(separators), absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

absl::Status AnyItem(const std::string& /*item*/) { return absl::OkStatus(); }

Setting List(std::string_view name, const char* item_name, Items& field, std::string help,
             absl::Status (*check)(const std::string&) = AnyItem,
             Setting::Kind kind = Setting::Kind::kList) {
  const auto parse = [check](std::string_view text) -> absl::StatusOr<Items> {
    Items items = ItemsOf(text, ",");
    for (const std::string& item : items) {
      if (absl::Status valid = check(item); !valid.ok()) return valid;
    }
    return items;
  };
  return Parsed(name, Text(item_name, ",..."), field, parse, std::move(help), kind);
}

// Each is NAME => SCOPE SCOPE...
absl::StatusOr<std::vector<auth::Alias>> ParseAliases(std::string_view text) {
  std::vector<auth::Alias> aliases;
  for (const std::string& rule : ItemsOf(text, ";\n")) {
    const std::pair<std::string, std::string> sides =
        absl::StrSplit(rule, absl::MaxSplits("=>", 1));
    const auth::Alias& alias = aliases.emplace_back(auth::Alias{
        std::string(absl::StripAsciiWhitespace(sides.first)), ItemsOf(sides.second, " \t")});
    if (alias.name.empty() || alias.scopes.empty())
      return Invalid("'", rule, "' is not like 'NAME => tag:monitoring read:*/*'");
  }
  return aliases;
}

absl::Status CheckScopes(const std::vector<auth::Alias>& aliases, const std::string& prefix) {
  for (const auth::Alias& alias : aliases) {
    for (const std::string& scope : alias.scopes) {
      if (auth::Grants("").Add(FromAbsl(absl::StripPrefix(scope, prefix)), {})) continue;
      return Invalid("'", scope, "' is not a scope, such as tag:monitoring or read:%2F/orders-*");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ParseProviderUrl(std::string_view text) {
  const auto url = boost::urls::parse_absolute_uri(text);
  if (url && !url->encoded_host().empty() &&
      (url->scheme_id() == boost::urls::scheme::https ||
       (url->scheme_id() == boost::urls::scheme::http &&
        Address{url->host_address()}.IsLoopback()))) {
    return std::string(text);
  }
  return Invalid("'", text, "' is not an https:// address. Only one on loopback may be http://");
}

absl::Status CheckAlgorithm(const std::string& name) {
  return auth::IsSigningAlgorithm(name)
             ? absl::OkStatus()
             : Invalid("'", name, "' is not RS, PS, ES or HS with 256, 384 or 512, such as RS256");
}

absl::Status CheckDirectoryUrl(const std::string& text) {
  const auto url = boost::urls::parse_absolute_uri(text);
  if (url && !url->encoded_host().empty() && (url->scheme() == "ldap" || url->scheme() == "ldaps"))
    return absl::OkStatus();
  return Invalid("'", text,
                 "' is not like ldaps://ldap.example.com or ldap://ldap.example.com:389");
}

absl::StatusOr<std::string> ParseUserPattern(std::string_view text) {
  if (absl::StrContains(ToAbsl(text), "${username}")) return std::string(text);
  return Invalid("it must contain ${username}");
}

absl::Status ReadSecret(std::string_view flag, const std::string& file, std::string& secret) {
  if (file.empty()) return absl::OkStatus();
  if (!secret.empty()) return Invalid("give ", flag, " or ", flag, "-file, not both");
  absl::StatusOr<std::string> read = ReadPassword(file);
  secret = read.value_or("");
  return From(Text(flag, "-file"), read.status());
}

absl::Status CheckReadable(std::string_view flag, const std::string& file) {
  return file.empty() ? absl::OkStatus() : From(flag, ReadFile(file, 16 << 20).status());
}

absl::Status CompleteTokens(auth::TokenOptions& tokens) {
  const bool has_keys =
      !tokens.issuer.empty() || !tokens.jwks_url.empty() || !tokens.key_files.empty();
  if (has_keys == tokens.resource_server_id.empty()) {
    return Invalid(
        "tokens need --oauth-resource-server-id, and one of --oauth-issuer, --oauth-jwks-url and "
        "--oauth-key-files");
  }
  if (!tokens.client_id.empty() && tokens.issuer.empty())
    return Invalid("--oauth-client-id needs --oauth-issuer");
  if (tokens.token_issuers.empty() && !tokens.issuer.empty()) {
    const std::string bare(absl::StripSuffix(tokens.issuer, "/"));
    tokens.token_issuers = {bare, bare + "/"};
  }
  absl::Status status = CheckReadable("--oauth-ca-file", tokens.ca_file);
  status.Update(From(
      "--oauth-scope-aliases",
      CheckScopes(tokens.aliases, tokens.scope_prefix.value_or(tokens.resource_server_id + "."))));
  return status;
}

absl::Status CompleteDirectory(auth::DirectoryOptions& directory) {
  if (directory.urls.empty() == (!directory.user_dn.empty() || !directory.user_base.empty())) {
    return Invalid("LDAP needs --ldap-urls, and --ldap-user-dn or --ldap-user-base");
  }
  if (directory.urls.empty()) return absl::OkStatus();
  if (directory.bind_dn.empty() != directory.bind_password.empty()) {
    return Invalid(
        "an account to search with needs both --ldap-bind-dn and --ldap-bind-password-file");
  }
  if (directory.groups.empty() == (directory.rights == auth::DirectoryRights::kGroups)) {
    return Invalid(
        "give either --ldap-groups or --ldap-rights built-in, to say what the directory's users "
        "may do");
  }
  for (auth::Alias& group : directory.groups) {
    if (group.name == "*") continue;
    if (directory.group_base.empty()) return Invalid("--ldap-groups needs --ldap-group-base");
    const std::optional<std::string> dn = auth::CanonicalDn(group.name);
    if (!dn)
      return Invalid("--ldap-groups: '", group.name,
                     "' is neither * nor a DN, such as cn=ops,ou=groups,dc=example,dc=com");
    group.name = *dn;
  }
  absl::Status status = CheckReadable("--ldap-ca-file", directory.ca_file);
  status.Update(From("--ldap-groups", CheckScopes(directory.groups, "")));
  return status;
}

}  // namespace

std::vector<Setting> TokenSettings(Configuration& configuration) {
  auth::TokenOptions& to = configuration.sign_on.tokens;
  return {
      Parsed("oauth-resource-server-id", "NAME", to.resource_server_id, AnyText,
             "Take tokens that are meant for this audience"),
      Parsed("oauth-issuer", "URL", to.issuer, ParseProviderUrl,
             "The OpenID provider, whose keys are discovered"),
      Parsed("oauth-jwks-url", "URL", to.jwks_url, ParseProviderUrl, "Where its keys are, instead"),
      List("oauth-key-files", "[ID=]FILE", to.key_files,
           "Keys in PEM or JWK, read again when they change", AnyItem, Setting::Kind::kPaths),
      File("oauth-ca-file", to.ca_file,
           "Who signs the provider's certificate (default: the system's list)"),
      List("oauth-token-issuers", "NAME", to.token_issuers,
           "What a token's iss may be (default: --oauth-issuer, or else any)"),
      List("oauth-algorithms", "NAME", to.algorithms,
           "Those allowed (default: all that suit a key)", CheckAlgorithm),
      OneOf<bool>("oauth-verify-audience", to.verify_audience, {{"on", true}, {"off", false}},
                  "Whether a token's aud counts"),
      Parsed("oauth-scope-prefix", "TEXT", to.scope_prefix, AnyText,
             "Of the scopes that count (default: the resource server's id and a dot)"),
      List("oauth-scope-claims", "CLAIM", to.scope_claims,
           "More claims with scopes, such as realm_access.roles"),
      Parsed("oauth-scope-aliases", "RULE;...", to.aliases, ParseAliases,
             "Such as 'admin => tag:administrator read:*/*'", Setting::Kind::kRules),
      List("oauth-username-claims", "CLAIM", to.username_claims,
           "The user's name, before sub and client_id"),
      Parsed("oauth-resource-server-type", "NAME", to.resource_server_type, AnyText,
             "Heed authorization_details of this type"),
      Parsed("oauth-client-id", "NAME", to.client_id, AnyText,
             "The console's, to sign in at the provider"),
      File("oauth-client-secret-file", configuration.oauth_secret_file,
           "Holds that client's secret, if it has one"),
      Parsed("oauth-client-secret", "TEXT", to.client_secret, AnyText, "The secret itself",
             Setting::Kind::kPassword),
      Parsed("oauth-console-scopes", "TEXT", to.console_scopes, AnyText,
             WithDefault("What the console asks for", to.console_scopes)),
  };
}

std::vector<Setting> DirectorySettings(Configuration& configuration) {
  auth::DirectoryOptions& to = configuration.sign_on.directory;
  return {
      List("ldap-urls", "URL", to.urls, "Check passwords at the first of these that answers",
           CheckDirectoryUrl),
      OneOf<auth::DirectoryTls>(
          "ldap-tls", to.tls,
          {{"starttls", auth::DirectoryTls::kStartTls}, {"off", auth::DirectoryTls::kOff}},
          "For ldap:// addresses"),
      File("ldap-ca-file", to.ca_file, "Who signs their certificates (default: the system's list)"),
      Parsed("ldap-bind-dn", "DN", to.bind_dn, AnyText,
             "The account that searches (default: the user's own)"),
      File("ldap-bind-password-file", configuration.ldap_password_file, "Holds its password"),
      Parsed("ldap-bind-password", "TEXT", to.bind_password, AnyText, "The password itself",
             Setting::Kind::kPassword),
      Parsed("ldap-user-dn", "PATTERN", to.user_dn, ParseUserPattern,
             "Such as uid=${username},ou=people,dc=example,dc=com"),
      Parsed("ldap-user-base", "DN", to.user_base, AnyText, "Where to search for a user's entry"),
      Parsed("ldap-user-filter", "FILTER", to.user_filter, ParseUserPattern,
             WithDefault("For that search", to.user_filter)),
      Parsed("ldap-group-base", "DN", to.group_base, AnyText,
             "Where to search for a user's groups"),
      Parsed("ldap-group-filter", "FILTER", to.group_filter, AnyText,
             "For that search (default: by member, uniqueMember and memberUid)"),
      Parsed("ldap-groups", "RULE;...", to.groups, ParseAliases,
             "Such as 'cn=ops,dc=example,dc=com => tag:monitoring read:*/*'",
             Setting::Kind::kRules),
      OneOf<auth::DirectoryRights>("ldap-rights", to.rights,
                                   {{"groups", auth::DirectoryRights::kGroups},
                                    {"built-in", auth::DirectoryRights::kBuiltIn}},
                                   "Where tags and rights come from"),
      Time("ldap-timeout", to.timeout, Duration(1), "For each step with a server"),
      Time("ldap-cache", to.cache, Duration(0), "How long an answer counts"),
  };
}

absl::Status CompleteSignOn(Configuration& configuration) {
  auth::Options& options = configuration.sign_on;
  absl::Status status = ReadSecret("--oauth-client-secret", configuration.oauth_secret_file,
                                   options.tokens.client_secret);
  status.Update(ReadSecret("--ldap-bind-password", configuration.ldap_password_file,
                           options.directory.bind_password));
  status.Update(CompleteTokens(options.tokens));
  status.Update(CompleteDirectory(options.directory));
  if (!options.built_in_logins && options.tokens.resource_server_id.empty() &&
      options.directory.urls.empty()) {
    status.Update(Invalid("--built-in-logins is off, so it needs OAuth 2 or LDAP"));
  }
  return status;
}

}  // namespace quorate::cli
