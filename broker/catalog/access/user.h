#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "broker/auth/grants.h"
#include "broker/auth/password.h"
#include "broker/auth/pattern.h"
#include "broker/catalog/model/entities.h"

namespace quorate::catalog {

inline constexpr std::string_view kAdministratorTag = "administrator";

using auth::Right;

// Which queues and exchanges a user may use in a virtual host.
struct Permission {
  // The default exchange goes by "amq.default" here. An empty pattern is "^$".
  bool Allows(Right right, std::string_view name) const;

  auth::Pattern configure;
  auth::Pattern write;
  auth::Pattern read;
};

// With which keys a user may publish to one topic exchange (write), and bind to it (read).
struct TopicPermission {
  // As they were given.
  std::string write;
  std::string read;
  // The same, with {username} and {vhost} filled in.
  Permission keys;
};

struct User {
  template <typename T>
  using ByName = std::map<std::string, T, std::less<>>;

  bool HasTag(std::string_view tag) const;
  // Null if the user may not enter the virtual host.
  const Permission* FindPermission(std::string_view vhost) const;
  // Null if every key is allowed.
  const TopicPermission* FindTopicPermission(std::string_view vhost,
                                             std::string_view exchange) const;

  std::string name;
  // Tells it from a deleted one of the same name.
  uint64_t serial = 0;
  auth::PasswordHash password;
  std::vector<std::string> tags;
  Limits limits;
  proto::EndedSessions ended_sessions;
  // By virtual host.
  ByName<Permission> permissions;
  // By virtual host, and then by exchange.
  ByName<ByName<TopicPermission>> topic_permissions;
};

}  // namespace quorate::catalog
