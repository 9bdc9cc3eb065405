#include "broker/auth/claims.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/log.h"

namespace quorate::auth {
namespace {

using Words = std::vector<std::string>;

void CollectWords(const nlohmann::json& value, const std::string& path, Words& words) {
  if (path.empty() && value.is_string()) {
    for (const absl::string_view word :
         absl::StrSplit(value.get_ref<const std::string&>(), ' ', absl::SkipEmpty())) {
      words.emplace_back(word);
    }
  } else if (value.is_array()) {
    for (const nlohmann::json& item : value) {
      if (path.empty() && item.is_string()) words.push_back(item.get<std::string>());
      if (item.is_object()) CollectWords(item, path, words);
    }
  } else if (!path.empty() && value.contains(path)) {
    CollectWords(value[path], "", words);
  } else if (const size_t dot = path.find('.');
             dot != std::string::npos && value.contains(path.substr(0, dot))) {
    CollectWords(value[path.substr(0, dot)], path.substr(dot + 1), words);
  }
}

std::string UserOf(const Variables& claims, const TokenOptions& options) {
  Words names = options.username_claims;
  names.insert(names.end(), {"sub", "client_id"});
  for (const std::string& name : names) {
    if (const auto found = claims.find(name); found != claims.end() && !found->second.empty())
      return found->second;
  }
  return "unknown";
}

// A rich authorization request has locations like "cluster:finance/vhost:prod/queue:orders-*".
void AddDetails(const nlohmann::json& details, const TokenOptions& options,
                const Variables& variables, Grants& grants) {
  if (WordsAt(details, "type") != Words{options.resource_server_type}) return;
  for (const std::string& location : WordsAt(details, "locations")) {
    Variables place;
    for (const absl::string_view part : absl::StrSplit(location, '/')) {
      place.insert(
          std::pair<std::string, std::string>(absl::StrSplit(part, absl::MaxSplits(':', 1))));
    }
    const std::optional<Wildcard> cluster = Wildcard::Parse(place["cluster"], {});
    if (!cluster || !cluster->Matches(options.resource_server_id, "")) continue;
    if (place.contains("queue") && place.contains("exchange")) continue;
    const auto or_any = [&](const char* name) { return place.contains(name) ? place[name] : "*"; };
    const std::string scope =
        Text(or_any("vhost"), "/", or_any(place.contains("queue") ? "queue" : "exchange"), "/",
             or_any("routing-key"));
    for (const std::string& action : WordsAt(details, "actions")) {
      if (action == "configure" || action == "write" || action == "read") {
        grants.Add(Text(action, ":", scope), variables);
      } else {
        grants.Add(Text("tag:", absl::StripPrefix(action, "tag:")), variables);
      }
    }
  }
}

}  // namespace

std::vector<std::string> WordsAt(const nlohmann::json& claims, const std::string& path) {
  Words words;
  CollectWords(claims, path, words);
  return words;
}

Grants GrantsOf(const nlohmann::json& claims, const TokenOptions& options,
                std::optional<WallTime> expiry) {
  Variables variables;
  for (const auto& [name, value] : claims.items()) {
    if (value.is_string()) variables[name] = value.get<std::string>();
  }
  Grants grants(UserOf(variables, options), expiry);
  variables.emplace("username", grants.user());

  Words scopes = WordsAt(claims, "scope");
  for (const std::string& claim : options.scope_claims) {
    CollectWords(claims, claim, scopes);
    // One claim may hold the scopes of several servers, without prefixes.
    for (const std::string& scope : WordsAt(claims, Text(claim, ".", options.resource_server_id)))
      grants.Add(scope, variables);
  }
  const std::string prefix = options.scope_prefix.value_or(options.resource_server_id + ".");
  for (const std::string& scope : scopes) {
    if (scope.starts_with(prefix)) grants.Add(scope.substr(prefix.size()), variables);
    for (const Alias& alias : options.aliases) {
      if (alias.name != scope) continue;
      for (const std::string& meant : alias.scopes)
        grants.Add(FromAbsl(absl::StripPrefix(meant, prefix)), variables);
    }
  }
  if (const auto details = claims.find("authorization_details");
      details != claims.end() && !options.resource_server_type.empty()) {
    for (const nlohmann::json& entry : *details) AddDetails(entry, options, variables, grants);
  }
  return grants;
}

}  // namespace quorate::auth
