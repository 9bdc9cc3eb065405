#include <algorithm>
#include <array>
#include <utility>

#include "base/log.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/monitoring/figures.h"
#include "broker/management/routes/routes.h"
#include "broker/management/routes/sampling.h"

namespace quorate::management {
namespace {

using proto::TopologyCommand;

void WriteVhostWithTotals(JsonWriter& out, const catalog::Vhost& vhost, const ClusterView& view,
                          const Sampling& past) {
  WriteVhost(out, vhost);
  out.Member("tracing", vhost.tracing);
  if (!vhost.protected_from_deletion) out.Member("protected_from_deletion", false);
  out.Member("cluster_state", [&] {
    for (const ClusterView::Member& member : view.members()) {
      out.Member(member.name, member.answer ? "running" : "nodedown");
    }
  });
  past.WriteDepth(out, view.TotalsOf(vhost.name), view);
  past.WriteClientTraffic(out, view.TotalsOf(vhost.name), view);
}

TopologyCommand VhostDeletion(const Call& call) {
  TopologyCommand command;
  command.set_delete_vhost(call.vhost());
  return command;
}

// All of them, or the one in the path.
Outcome ShowVhosts(Call& call) {
  if (call.Find("vhost") != nullptr) call.ShowRevision(VhostDeletion(call));
  std::vector<catalog::Vhost> vhosts;
  for (const catalog::Vhost* vhost : call.Scope()) vhosts.push_back(*vhost);
  proto::SurveyQuestion question;
  // Totals cost a look at every queue.
  const auto& columns = call.listing().columns().members;
  const auto is_total = [](std::string_view name) { return name.starts_with("message"); };
  if (columns.empty() || is_total(call.listing().sort()) ||
      std::ranges::any_of(columns, [&](const auto& column) { return is_total(column.first); })) {
    question.set_queues(proto::SurveyQuestion::TOTALS);
  }
  const absl::StatusOr<Sampling> sampling =
      call.Find("vhost") != nullptr ? Sampling::Parse(call, question) : Sampling();
  if (!sampling.ok()) return BadRequest(sampling.status());
  return call.Survey(
      question, [&call, vhosts = std::move(vhosts), past = *sampling](const ClusterView& view) {
        const auto write = [&](JsonWriter& out, size_t row) {
          WriteVhostWithTotals(out, vhosts[row], view, past);
        };
        if (call.Find("vhost") != nullptr) {
          return call.listing().RenderOne([&](JsonWriter& out) { write(out, 0); });
        }
        return call.listing().Render(
            vhosts.size(), [&](size_t row) -> std::string_view { return vhosts[row].name; }, write);
      });
}

// Whoever creates a virtual host is granted all of it.
TopologyCommand GrantToCreator(const Call& call) {
  TopologyCommand command;
  proto::PermissionDefinition& permission = *command.mutable_put_permission();
  permission.set_user(call.caller().name());
  permission.set_vhost(call["name"]);
  permission.set_configure(".*");
  permission.set_write(".*");
  permission.set_read(".*");
  return command;
}

TopologyCommand Protection(const std::string& vhost, bool from_deletion) {
  TopologyCommand command;
  command.mutable_protect_vhost()->set_vhost(vhost);
  command.mutable_protect_vhost()->set_from_deletion(from_deletion);
  return command;
}

TopologyCommand Tracing(const std::string& vhost, bool is_on) {
  TopologyCommand command;
  command.mutable_trace_vhost()->set_vhost(vhost);
  command.mutable_trace_vhost()->set_tracing(is_on);
  return command;
}

Outcome PutVhost(Call& call) {
  const VhostSettings settings = ReadVhost(call.body());
  const std::optional<bool> tracing = settings.tracing;
  if (tracing == true && call.topology().version() < catalog::kAuditVersion)
    call.body().Refuse("tracing", "needs every node to run this release");
  const std::optional<bool> protection = settings.protected_from_deletion;
  if (protection == true && call.topology().version() < catalog::kDefinitionsVersion) {
    call.body().Refuse("protected_from_deletion", "needs every node to run this release");
  }
  TopologyCommand command;
  proto::VhostDefinition& vhost = *command.mutable_put_vhost() = settings.definition;
  call.AddPrecondition(command);
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  vhost.set_name(call["name"]);
  const catalog::Vhost* current = call.topology().FindVhost(vhost.name());
  // Scripts repeat a bare PUT to make sure that it exists.
  if (current != nullptr && vhost.default_queue_type().empty()) {
    vhost.set_default_queue_type(current->default_queue_type);
  }
  call.Send(std::move(command), [held = call.shared_from_this(), protection,
                                 tracing](const catalog::AdminResult& result) {
    std::vector<TopologyCommand> rest;
    if (protection) rest.push_back(Protection((*held)["name"], *protection));
    if (tracing) rest.push_back(Tracing((*held)["name"], *tracing));
    if (result.created && held->caller().grants() == nullptr &&
        !held->target().Flag("no_permissions"))
      rest.push_back(GrantToCreator(*held));
    held->FinishPut(std::move(rest), result);
  });
  return kLater;
}

Outcome DeleteVhost(Call& call) {
  TopologyCommand command = VhostDeletion(call);
  if (call.topology().FindVhost(call.vhost())->protected_from_deletion) {
    return ErrorResponse(
        412, "precondition_failed",
        catalog::RefusalIn(call.topology().Preview(command)).value_or(Error()).text);
  }
  return call.Apply(std::move(command), Call::Change::kDelete);
}

Outcome ChangeProtection(Call& call) {
  return call.Apply(Protection(call.vhost(), call.request().method == "POST"),
                    Call::Change::kOther);
}

// `kind` is "vhost" or "user".
void AddLimits(std::vector<Row>& rows, std::string_view kind, const std::string& name,
               const catalog::Limits& limits) {
  if (limits.table.empty()) return;
  rows.push_back({name, [kind, name, table = limits.table](JsonWriter& out) {
                    out.Member(kind, name);
                    out.Member("value", fields::TableView(table));
                  }});
}

Outcome ListVhostLimits(Call& call) {
  std::vector<Row> rows;
  for (const catalog::Vhost* vhost : call.Scope())
    AddLimits(rows, "vhost", vhost->name, vhost->limits);
  return call.List(std::move(rows));
}

Outcome ListUserLimits(Call& call) {
  const std::string* only = call.Find("user");
  const Caller& caller = call.caller();
  if (!caller.Is(Role::kAdministrator)) {
    if (only != nullptr && *only != caller.name()) {
      return NotAuthorised(Caller::DescribeLack(Role::kAdministrator));
    }
    only = &caller.name();
  }
  if (call.Find("user") != nullptr && call.topology().FindUser(*only) == nullptr)
    return NoSuchObject();
  std::vector<Row> rows;
  for (const catalog::User* user : call.topology().Users()) {
    if (only == nullptr || *only == user->name) AddLimits(rows, "user", user->name, user->limits);
  }
  return call.List(std::move(rows));
}

// Sets or removes a limit of a user or of a virtual host.
Outcome ChangeLimit(Call& call) {
  TopologyCommand command;
  TopologyCommand::SetLimit& limit = *command.mutable_set_limit();
  if (const std::string* user = call.Find("user")) {
    limit.set_user(*user);
  } else {
    limit.set_vhost(call.vhost());
  }
  limit.set_name(call["name"]);
  if (call.request().method == "PUT") {
    call.body().Require({"value"});
    limit.set_value(call.body().Integer("value").value_or(0));
  }
  return call.Apply(std::move(command), Call::Change::kOther);
}

constexpr auto kVhostRoutes = std::to_array<Route>({
    Paged({"GET", "vhosts", Role::kManagement, ShowVhosts}),
    InTurn({"GET", "vhosts/{vhost}", Role::kAdministrator, ShowVhosts}),
    {"PUT", "vhosts/{name}", Role::kAdministrator, PutVhost},
    OverManyQueues({"DELETE", "vhosts/{vhost}", Role::kAdministrator, DeleteVhost}),
    {"POST", "vhosts/{vhost}/deletion/protection", Role::kAdministrator, ChangeProtection},
    {"DELETE", "vhosts/{vhost}/deletion/protection", Role::kAdministrator, ChangeProtection},
    InTurn({"GET", "vhost-limits", Role::kManagement, ListVhostLimits}),
    {"GET", "vhost-limits/{vhost}", Role::kManagement, ListVhostLimits},
    {"PUT", "vhost-limits/{vhost}/{name}", Role::kAdministrator, ChangeLimit},
    {"DELETE", "vhost-limits/{vhost}/{name}", Role::kAdministrator, ChangeLimit},
    InTurn({"GET", "user-limits", Role::kManagement, ListUserLimits}),
    {"GET", "user-limits/{user}", Role::kManagement, ListUserLimits},
    {"PUT", "user-limits/{user}/{name}", Role::kAdministrator, ChangeLimit},
    {"DELETE", "user-limits/{user}/{name}", Role::kAdministrator, ChangeLimit},
});

}  // namespace

std::span<const Route> VhostRoutes() { return kVhostRoutes; }

}  // namespace quorate::management
