#include "broker/management/routes/routes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/bytes.h"

namespace quorate::management {
namespace {

std::optional<Call::Path> Match(const Route& route, std::span<const std::string> segments) {
  Call::Path path;
  for (const absl::string_view piece : absl::StrSplit(ToAbsl(route.path), '/')) {
    const std::string_view expected = FromAbsl(piece);
    if (segments.empty()) return std::nullopt;
    if (expected.starts_with('{')) {
      path.emplace_back(expected.substr(1, expected.size() - 2), segments.front());
    } else if (expected != segments.front()) {
      return std::nullopt;
    }
    segments = segments.subspan(1);
  }
  if (!segments.empty()) return std::nullopt;
  return path;
}

}  // namespace

RouteMatch FindRoute(std::string_view method, std::span<const std::string> segments) {
  RouteMatch match;
  for (const std::span<const Route> routes :
       {QueueRoutes(),     MessageRoutes(), ExchangeRoutes(),    BindingRoutes(),
        ClientRoutes(),    ClusterRoutes(), DefinitionRoutes(),  HealthRoutes(),
        VhostRoutes(),     UserRoutes(),    PolicyRoutes(),      SessionRoutes(),
        BrowsingRoutes(),  ReplayRoutes(),  ExplanationRoutes(), DiagnosisRoutes(),
        PlacementRoutes(), BackupRoutes(),  RestoreRoutes(),     SignOnRoutes(),
        AuditRoutes(),     NodeRoutes(),    ParameterRoutes(),   CopyingRoutes(),
        LinkRoutes(),      StreamRoutes()}) {
    for (const Route& route : routes) {
      std::optional<Call::Path> path = Match(route, segments);
      if (!path) continue;
      if (route.method == method) return {&route, *std::move(path)};
      if (std::ranges::count(match.other_methods, route.method) == 0) {
        match.other_methods.push_back(route.method);
      }
    }
  }
  return match;
}

}  // namespace quorate::management
