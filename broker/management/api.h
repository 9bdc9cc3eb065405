#pragma once

#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "base/log.h"
#include "broker/management/json/cluster_report.h"

// What a client of the API needs.

namespace quorate::management {

inline constexpr std::string_view kClusterPath = "/api/cluster";
// A member's name follows it.
inline constexpr std::string_view kMembersPath = "/api/cluster/members/";

// The value of an Authorization header.
inline std::string BasicAuthorization(std::string_view user, std::string_view password) {
  return "Basic " + absl::Base64Escape(Text(user, ":", password));
}

}  // namespace quorate::management
