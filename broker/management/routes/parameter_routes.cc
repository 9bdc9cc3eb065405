#include <array>

#include "broker/management/json/entity_json.h"
#include "broker/management/routes/link_routes.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

// The components of runtime parameters are this one, and those of shovels and federation.
constexpr std::string_view kLimitsComponent = "vhost-limits";

bool IsAboutLimits(const Call& call) {
  return (call.Find("component") == nullptr || call["component"] == kLimitsComponent) &&
         (call.Find("name") == nullptr || call["name"] == "limits");
}

std::vector<Row> FindParameters(const Call& call) {
  std::vector<Row> rows;
  const std::string* name = call.Find("name");
  for (const catalog::Vhost* vhost : call.Scope()) {
    for (const auto component :
         {proto::LinkDefinition::UPSTREAM, proto::LinkDefinition::UPSTREAM_SET,
          proto::LinkDefinition::SHOVEL}) {
      if (call.Find("component") != nullptr && call["component"] != catalog::NameOf(component))
        continue;
      for (const proto::LinkDefinition* link :
           catalog::LinksIn(call.topology().links(), vhost->name, component)) {
        if (name == nullptr || *name == link->name()) rows.push_back(ParameterRow(*link));
      }
    }
    if (!IsAboutLimits(call) || vhost->limits.table.empty()) continue;
    rows.push_back({"limits", [host = vhost->name, table = vhost->limits.table](JsonWriter& out) {
                      out.Member("vhost", host);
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
    return BadRequest(
        Text("Quorate has no component '", call["component"],
             "' with such a parameter. It has shovel, federation-upstream, federation-upstream-set "
             "and vhost-limits, and operator policies are at /api/operator-policies"));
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

Outcome ChangeParameter(Call& call) {
  const auto component = catalog::FindComponent(call["component"]);
  if (!component) return ReplaceLimits(call);
  return call.request().method == "PUT" ? PutLink(call, *component) : DeleteLink(call, *component);
}

constexpr auto kParameterRoutes = std::to_array<Route>({
    {"GET", "parameters", Role::kPolicyMaker, ListParameters},
    {"GET", "parameters/{component}", Role::kPolicyMaker, ListParameters},
    {"GET", "parameters/{component}/{vhost}", Role::kPolicyMaker, ListParameters},
    {"GET", "parameters/{component}/{vhost}/{name}", Role::kPolicyMaker, ShowParameter},
    {"PUT", "parameters/{component}/{vhost}/{name}", Role::kPolicyMaker, ChangeParameter},
    {"DELETE", "parameters/{component}/{vhost}/{name}", Role::kPolicyMaker, ChangeParameter},
});

}  // namespace

std::span<const Route> ParameterRoutes() { return kParameterRoutes; }

}  // namespace quorate::management
