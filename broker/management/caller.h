#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "broker/catalog/user.h"

namespace quorate::management {

// What a route asks of a user's tags. An administrator has every role; each of the others includes
// only kManagement.
enum class Role { kManagement, kPolicyMaker, kMonitor, kAdministrator };

// The user behind a request, as of the moment that it was admitted.
class Caller {
 public:
  Caller() = default;
  explicit Caller(const catalog::User& user);

  const std::string& name() const { return name_; }
  const std::vector<std::string>& tags() const { return tags_; }

  bool Is(Role role) const;
  // Why not, in RabbitMQ's words.
  static std::string_view DescribeLack(Role role);

  bool MayEnter(std::string_view vhost) const {
    return Is(Role::kAdministrator) || vhosts_.contains(vhost);
  }
  bool MaySee(std::string_view vhost) const { return Is(Role::kMonitor) || MayEnter(vhost); }

 private:
  std::string name_;
  std::vector<std::string> tags_;
  std::set<std::string, std::less<>> vhosts_;
};

}  // namespace quorate::management
