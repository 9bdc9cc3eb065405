#include <array>

#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

Outcome ListActs(Call& call) {
  std::vector<Row> rows;
  for (proto::Act& entry : call.topology().Acts()) {
    std::string searched =
        Text(entry.action(), " ", entry.user(), " ", entry.vhost(), " ", entry.name());
    rows.push_back({std::move(searched), [act = std::move(entry)](JsonWriter& out) {
                      out.Member("number", act.number());
                      out.Member("time", act.time_ms());
                      out.Member("node", act.node());
                      out.Member("action", act.action());
                      out.Member("user", act.user());
                      out.Member("from", act.from());
                      out.Member("via", act.via());
                      out.Member("vhost", act.vhost());
                      out.Member("name", act.name());
                      out.Member("outcome", act.outcome());
                      out.Member("detail", act.detail());
                    }});
  }
  return call.List(std::move(rows));
}

constexpr auto kAuditRoutes =
    std::to_array<Route>({InTurn({"GET", "audit", Role::kAdministrator, ListActs})});

}  // namespace

std::span<const Route> AuditRoutes() { return kAuditRoutes; }

}  // namespace quorate::management
