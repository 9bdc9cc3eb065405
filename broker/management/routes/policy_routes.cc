#include "broker/management/routes/policy_routes.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/topology.h"
#include "broker/management/definitions/copying.h"
#include "broker/management/http/slices.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/monitoring/endangered_queues.h"
#include "broker/management/routes/routes.h"
#include "broker/management/routes/row_list.h"

namespace quorate::management {
namespace {

// Runs in the background.
void TryOnCopy(std::shared_ptr<Call> call, catalog::Topology copy,
               const proto::TopologyCommand& command) {
  PolicyTrial trial;
  Refusal refusal = copy.CheckAdmission(command, SIZE_MAX);
  if (!refusal) refusal = catalog::RefusalIn(trial.Apply(copy, command));
  if (refusal) return call->Answer(BadRequest(refusal->text));
  Loop& background = call->broker().background;
  RunInSlices(background, [call = std::move(call), copy = std::move(copy), trial = std::move(trial),
                           found = std::vector<EndangeredQueue>()]() mutable {
    if (!call->is_answered() && trial.Step(copy, found)) return true;
    const size_t bytes = std::exchange(copy, {}).bytes();
    ReturnToSystem(bytes);
    if (call->is_answered()) return false;
    const proto::SurveyQuestion question = QuestionAbout(found);
    call->Survey(question, [queues = std::move(found)](const ClusterView& view) {
      return ObjectResponse([&](JsonWriter& out) { WriteEndangeredQueues(out, queues, view); });
    });
    return false;
  });
}

}  // namespace

Outcome PreviewPolicyChange(Call& call, proto::TopologyCommand command) {
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  const size_t needed = 2 * catalog::BytesOf(*call.topology().FindVhost(call.vhost()));
  if (!call.HasRoom(needed)) return call.RetryWithRoom(needed + (needed / 8));
  CopyTopology(
      call.broker().gateway, call.broker().background, {call.vhost(), CopyScope::Depth::kQueues},
      [held = call.shared_from_this(), command = std::move(command)](catalog::Topology copy) {
        TryOnCopy(held, std::move(copy), command);
      });
  return kLater;
}

namespace {

using catalog::Policy;
using catalog::PolicyKind;
using proto::TopologyCommand;

Row RowOf(const Policy& policy) {
  return {policy.name, [vhost = std::string(policy.vhost), policy](JsonWriter& out) {
            out.Member("vhost", vhost);
            out.Member("name", policy.name);
            WritePolicy(out, policy);
            if (policy.spares_other_types) out.Member(kAllQueueTypesMember, false);
          }};
}

template <PolicyKind kKind>
Outcome ListPolicies(Call& call) {
  RowList rows(call);
  for (const catalog::Vhost* vhost : call.Scope()) {
    for (const Policy* policy : call.topology().Policies(kKind, vhost->name)) {
      rows.Add(policy->name, policy->pattern.text().size() + policy->definition.size(),
               [&] { return RowOf(*policy); });
    }
  }
  return std::move(rows).Answer();
}

void Address(const Call& call, PolicyKind kind, proto::PolicyDefinition& policy) {
  policy.set_vhost(call.vhost());
  policy.set_name(call["name"]);
  policy.set_is_operator(kind == PolicyKind::kOperator);
}

TopologyCommand PolicyDeletion(const Call& call, PolicyKind kind) {
  TopologyCommand command;
  Address(call, kind, *command.mutable_delete_policy());
  return command;
}

TopologyCommand PolicyPut(Call& call, PolicyKind kind) {
  TopologyCommand command;
  Address(call, kind,
          *command.mutable_put_policy() = ReadPolicy(call.body(), /*all_queue_types=*/true));
  return command;
}

template <PolicyKind kKind>
Outcome ShowPolicy(Call& call) {
  const Policy* policy = call.topology().FindPolicy(kKind, call.vhost(), call["name"]);
  if (policy == nullptr) return NoSuchObject();
  call.ShowRevision(PolicyDeletion(call, kKind));
  return call.Show(RowOf(*policy).write_members);
}

template <PolicyKind kKind>
Outcome PutPolicy(Call& call) {
  return call.Apply(PolicyPut(call, kKind), Call::Change::kPut);
}

template <PolicyKind kKind>
Outcome PreviewPolicy(Call& call) {
  const bool deleted = call.body().Bool("deleted").value_or(false);
  return PreviewPolicyChange(call, deleted ? PolicyDeletion(call, kKind) : PolicyPut(call, kKind));
}

template <PolicyKind kKind>
Outcome DeletePolicy(Call& call) {
  return call.Apply(PolicyDeletion(call, kKind), Call::Change::kDelete);
}

Outcome ListGlobalParameters(Call& call) {
  RowList rows(call);
  for (const catalog::GlobalParameter& parameter : call.topology().GlobalParameters()) {
    rows.Add(parameter.name, parameter.value.size(), [&] {
      return Row{std::string(parameter.name),
                 [name = std::string(parameter.name),
                  value = std::string(parameter.value)](JsonWriter& out) {
                   WriteGlobalParameter(out, {name, value});
                 }};
    });
  }
  return std::move(rows).Answer();
}

Outcome ShowGlobalParameter(Call& call) {
  const auto parameter = call.topology().FindGlobalParameter(call["name"]);
  if (!parameter) return NoSuchObject();
  return call.Show([&](JsonWriter& out) { WriteGlobalParameter(out, *parameter); });
}

Outcome PutGlobalParameter(Call& call) {
  TopologyCommand command;
  *command.mutable_put_global_parameter() = ReadGlobalParameter(call.body());
  command.mutable_put_global_parameter()->set_name(call["name"]);
  return call.Apply(std::move(command), Call::Change::kPut);
}

Outcome DeleteGlobalParameter(Call& call) {
  TopologyCommand command;
  command.set_delete_global_parameter(call["name"]);
  return call.Apply(std::move(command), Call::Change::kDelete);
}

constexpr Route AsPreview(Route route) {
  route.time_limit = std::chrono::minutes(1);
  return InTurn(route, Line::kCopies);
}

constexpr PolicyKind kUser = PolicyKind::kUser;
constexpr PolicyKind kOperator = PolicyKind::kOperator;

constexpr auto kPolicyRoutes = std::to_array<Route>({
    InTurn({"GET", "policies", Role::kManagement, ListPolicies<kUser>}),
    InTurn({"GET", "policies/{vhost}", Role::kManagement, ListPolicies<kUser>}),
    {"GET", "policies/{vhost}/{name}", Role::kPolicyMaker, ShowPolicy<kUser>},
    OverManyQueues({"PUT", "policies/{vhost}/{name}", Role::kPolicyMaker, PutPolicy<kUser>}),
    OverManyQueues({"DELETE", "policies/{vhost}/{name}", Role::kPolicyMaker, DeletePolicy<kUser>}),
    AsPreview(
        {"POST", "policies/{vhost}/{name}/preview", Role::kPolicyMaker, PreviewPolicy<kUser>}),
    InTurn({"GET", "operator-policies", Role::kManagement, ListPolicies<kOperator>}),
    InTurn({"GET", "operator-policies/{vhost}", Role::kManagement, ListPolicies<kOperator>}),
    {"GET", "operator-policies/{vhost}/{name}", Role::kAdministrator, ShowPolicy<kOperator>},
    OverManyQueues(
        {"PUT", "operator-policies/{vhost}/{name}", Role::kAdministrator, PutPolicy<kOperator>}),
    OverManyQueues({"DELETE", "operator-policies/{vhost}/{name}", Role::kAdministrator,
                    DeletePolicy<kOperator>}),
    AsPreview({"POST", "operator-policies/{vhost}/{name}/preview", Role::kAdministrator,
               PreviewPolicy<kOperator>}),
    InTurn({"GET", "global-parameters", Role::kPolicyMaker, ListGlobalParameters}),
    {"GET", "global-parameters/{name}", Role::kPolicyMaker, ShowGlobalParameter},
    {"PUT", "global-parameters/{name}", Role::kPolicyMaker, PutGlobalParameter},
    {"DELETE", "global-parameters/{name}", Role::kPolicyMaker, DeleteGlobalParameter},
});

}  // namespace

std::span<const Route> PolicyRoutes() { return kPolicyRoutes; }

}  // namespace quorate::management
