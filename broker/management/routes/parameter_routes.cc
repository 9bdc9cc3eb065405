#include <array>

#include "broker/management/json/entity_json.h"
#include "broker/management/routes/routes.h"

// The only component of runtime parameters is vhost-limits. Scripts look for shovels and federation
// upstreams here too, and find none.

namespace quorate::management {
namespace {

constexpr std::string_view kLimitsComponent = "vhost-limits";

bool IsAboutLimits(const Call& call) {
  return (call.Find("component") == nullptr || call["component"] == kLimitsComponent) &&
         (call.Find("name") == nullptr || call["name"] == "limits");
}

std::vector<Row> FindParameters(const Call& call) {
  std::vector<Row> rows;
  for (const catalog::Vhost* vhost : call.Scope()) {
    if (!IsAboutLimits(call) || vhost->limits.table.empty()) continue;
    rows.push_back({"limits", [name = vhost->name, table = vhost->limits.table](JsonWriter& out) {
                      out.Member("vhost", name);
                      out.Member("component", kLimitsComponent);
                      out.Member("name", "limits");
                      out.Member("value", fields::TableView(table));
                    }});
  }
  return rows;
}

Outcome ListParameters(Call& call) { return call.List(FindParameters(call)); }

Outcome ShowParameter(Call& call) {
  const std::vector<Row> rows = FindParameters(call);
  return rows.empty() ? NoSuchObject() : call.Show(rows.front().write_members);
}

// A DELETE has no body, and so leaves none.
Outcome ReplaceLimits(Call& call) {
  const bool is_put = call.request().method == "PUT";
  const bool existed = !FindParameters(call).empty();
  if (!is_put && !existed) return NoSuchObject();
  if (!IsAboutLimits(call)) {
    return BadRequest(Text("Quorate has no component '", call["component"],
                           "' with such a parameter: shovels and federation are not implemented, "
                           "and operator policies are at /api/operator-policies"));
  }
  if (!call.caller().Is(Role::kAdministrator))
    return NotAuthorised(Caller::DescribeLack(Role::kAdministrator));
  if (is_put) call.body().Require({"value"});
  proto::TopologyCommand::SetLimit subject;
  subject.set_vhost(call.vhost());
  std::vector<proto::TopologyCommand> commands = ReadLimits(call.body(), "value", subject);
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  const fields::TableView wanted = call.body().Table("value").value_or(fields::TableView());
  for (const auto& [name, value] :
       fields::TableView(call.topology().FindVhost(call.vhost())->limits.table)) {
    if (!wanted.Find(name))
      (*commands.emplace_back().mutable_set_limit() = subject).set_name(std::string(name));
  }
  call.FinishPut(std::move(commands), {.created = !existed});
  return kLater;
}

constexpr auto kParameterRoutes = std::to_array<Route>({
    {"GET", "parameters", Role::kPolicyMaker, ListParameters},
    {"GET", "parameters/{component}", Role::kPolicyMaker, ListParameters},
    {"GET", "parameters/{component}/{vhost}", Role::kPolicyMaker, ListParameters},
    {"GET", "parameters/{component}/{vhost}/{name}", Role::kPolicyMaker, ShowParameter},
    {"PUT", "parameters/{component}/{vhost}/{name}", Role::kPolicyMaker, ReplaceLimits},
    {"DELETE", "parameters/{component}/{vhost}/{name}", Role::kPolicyMaker, ReplaceLimits},
});

}  // namespace

std::span<const Route> ParameterRoutes() { return kParameterRoutes; }

}  // namespace quorate::management
