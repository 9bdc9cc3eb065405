#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "broker/management/routes/call.h"

namespace quorate::management {

// Where a request waits before its handler runs.
enum class Line {
  kNone,
  // Its cost grows with the cluster.
  kViews,
  // It works on a copy of the topology.
  kCopies,
};

struct Route {
  std::string_view method;
  // After "/api/". A segment in braces stands for any one. `{vhost}` must be a virtual host that
  // exists, and that the caller may enter.
  std::string_view path;
  Role role;
  Outcome (*handler)(Call& call);

  // It needs no lease, nor even a copy of the catalog.
  bool about_node = false;
  Line line = Line::kNone;
  // The handler gets the body as it came, and not as a JSON object.
  bool raw_body = false;
  // Past it comes 413. The server has a limit too.
  size_t body_limit = size_t{1} << 20;
  // For any method but GET.
  Duration time_limit = std::chrono::seconds(15);
  // `page` alone pages the list, as in RabbitMQ. Any other also needs `paged=true`.
  bool is_paged = false;
  // Any other change refuses `dry_run`, and does not ignore it.
  bool has_dry_run = false;
};

constexpr Route WithLargeBody(Route route) {
  route.body_limit = SIZE_MAX;
  return route;
}

constexpr Route InTurn(Route route, Line line = Line::kViews) {
  route.line = line;
  return route;
}

constexpr Route WithDryRun(Route route) {
  route.has_dry_run = true;
  return route;
}

constexpr Route Paged(Route route) {
  route.is_paged = true;
  return InTurn(route);
}

// For a change that is answered once it has reached every queue of a virtual host.
constexpr Route OverManyQueues(Route route) {
  route.time_limit = std::chrono::minutes(5);
  return route;
}

constexpr Route AboutNode(Route route) {
  route.about_node = true;
  return route;
}

std::span<const Route> ClusterRoutes();
std::span<const Route> DefinitionRoutes();
std::span<const Route> HealthRoutes();
std::span<const Route> VhostRoutes();
std::span<const Route> UserRoutes();
std::span<const Route> PolicyRoutes();
std::span<const Route> QueueRoutes();
std::span<const Route> ExchangeRoutes();
std::span<const Route> BindingRoutes();
std::span<const Route> MessageRoutes();
std::span<const Route> ClientRoutes();
std::span<const Route> SessionRoutes();
std::span<const Route> BrowsingRoutes();
std::span<const Route> ReplayRoutes();
std::span<const Route> ExplanationRoutes();
std::span<const Route> DiagnosisRoutes();
std::span<const Route> PlacementRoutes();
std::span<const Route> BackupRoutes();
std::span<const Route> RestoreRoutes();
std::span<const Route> SignOnRoutes();
std::span<const Route> AuditRoutes();
std::span<const Route> NodeRoutes();
std::span<const Route> ParameterRoutes();
std::span<const Route> CopyingRoutes();
std::span<const Route> LinkRoutes();
std::span<const Route> StreamRoutes();

struct RouteMatch {
  // The first that matches. Null if none does.
  const Route* route = nullptr;
  Call::Path path;
  // Otherwise, the methods that the path does have.
  std::vector<std::string_view> other_methods;
};

RouteMatch FindRoute(std::string_view method, std::span<const std::string> segments);

// A path cannot hold the default exchange's empty name.
inline std::string ExchangeName(const std::string& segment) {
  return segment == "amq.default" ? "" : segment;
}

}  // namespace quorate::management
