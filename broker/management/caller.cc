#include "broker/management/caller.h"

#include <algorithm>

namespace quorate::management {

Caller::Caller(const catalog::User& user) : name_(user.name), tags_(user.tags) {
  for (const auto& [vhost, permission] : user.permissions) vhosts_.insert(vhost);
}

bool Caller::Is(Role role) const {
  return std::ranges::any_of(tags_, [role](const std::string& tag) {
    if (tag == "policymaker") return role == Role::kManagement || role == Role::kPolicyMaker;
    if (tag == "monitoring") return role == Role::kManagement || role == Role::kMonitor;
    if (tag == "management") return role == Role::kManagement;
    return tag == catalog::kAdministratorTag;
  });
}

std::string_view Caller::DescribeLack(Role role) {
  switch (role) {
    case Role::kManagement:
      return "Not management user";
    case Role::kPolicyMaker:
      return "Not policymaker user";
    case Role::kMonitor:
      return "Not monitor user";
    case Role::kAdministrator:
      break;
  }
  return "Not administrator user";
}

}  // namespace quorate::management
