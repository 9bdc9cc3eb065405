#pragma once

#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "broker/management/http.h"
#include "broker/management/json.h"

namespace quorate::management {

inline constexpr std::string_view kClusterPath = "/api/cluster";
// A member's name follows it.
inline constexpr std::string_view kMembersPath = "/api/cluster/members/";

// The node, as the API sees it. Thread-safe; callbacks run on any thread.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual bool IsReady() const = 0;
  virtual void Describe(absl::AnyInvocable<void(const ClusterReport&)> done) = 0;
  virtual void RemoveMember(std::string name, absl::AnyInvocable<void(absl::Status)> done) = 0;
};

// Answers one request. All but /livez and /readyz need the user guest, from loopback.
void HandleRequest(Backend& backend, const HttpRequest& request, Respond respond);

// The value of an Authorization header.
std::string BasicAuthorization(std::string_view user, std::string_view password);

}  // namespace quorate::management
