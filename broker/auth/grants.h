#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

namespace quorate::auth {

enum class Right { kConfigure, kWrite, kRead };

// Values for {name} in a scope.
using Variables = std::map<std::string, std::string, std::less<>>;

// A name in a scope, in which * stands for any bytes. The rest is percent-encoded.
class Wildcard {
 public:
  // Nothing if an escape is malformed. A variable's value stays text, whatever is in it.
  static std::optional<Wildcard> Parse(std::string_view text, const Variables& variables);

  // {vhost} stands for `vhost`.
  bool Matches(std::string_view name, std::string_view vhost) const;
  // What Parse() makes it from, without variables.
  std::string ToText() const;

 private:
  // What lies between the stars, each cut where {vhost} stands.
  std::vector<std::vector<std::string>> pieces_;
};

// What a user may do whom the catalog does not hold: one with a token, one from the directory, or
// one on the local socket. It is made of RabbitMQ's scopes.
class Grants {
 public:
  explicit Grants(std::string user, std::optional<WallTime> expiry = std::nullopt)
      : user_(std::move(user)), expiry_(expiry) {}

  static Grants Everything(std::string user);

  // Takes tag:NAME or RIGHT:VHOST/RESOURCE[/ROUTING-KEY]. Returns false for anything else.
  bool Add(std::string_view scope, const Variables& variables);
  // What gives the same rights, without variables.
  std::vector<std::string> Scopes() const;

  const std::string& user() const { return user_; }
  const std::vector<std::string>& tags() const { return tags_; }
  const std::optional<WallTime>& expiry() const { return expiry_; }
  bool HasExpired(WallTime now) const { return expiry_ && *expiry_ <= now; }
  bool empty() const { return tags_.empty() && rules_.empty(); }

  bool MayEnter(std::string_view vhost) const;
  // `key` is given for a topic exchange.
  bool Allows(Right right, std::string_view vhost, std::string_view resource,
              std::optional<std::string_view> key = std::nullopt) const;

 private:
  struct Rule {
    Right right{};
    Wildcard vhost;
    Wildcard resource;
    Wildcard key;
  };

  std::string user_;
  std::optional<WallTime> expiry_;
  std::vector<std::string> tags_;
  std::vector<Rule> rules_;
};

// The scopes that a role in a token, or a group in the directory, stands for.
struct Alias {
  std::string name;
  std::vector<std::string> scopes;
};

}  // namespace quorate::auth
