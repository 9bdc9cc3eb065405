#include "broker/management/routes/policy_routes.h"

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/state_record.h"
#include "broker/catalog/topology/topology.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/monitoring/endangered_queues.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

// Each holds a copy of the topology.
constexpr size_t kMaxPolicyPreviews = 4;
std::atomic<size_t> previews_waiting = 0;

Outcome TryOnCopy(Call& call, std::span<const StateRecord> records, uint32_t version,
                  const proto::TopologyCommand& command) {
  catalog::Topology before;
  before.StopTrackingChanges();
  CHECK(before.Load(records).ok());
  before.set_version(version);
  catalog::Topology after = before.Copy();
  if (const proto::TopologyResult result = after.Apply(command); result.code() != 0) {
    return BadRequest(catalog::RefusalIn(result)->text);
  }
  std::vector<EndangeredQueue> queues;
  FindEndangeredQueues(before, after, call.vhost(), queues);
  const proto::SurveyQuestion question = QuestionAbout(queues);
  return call.Survey(question, [queues = std::move(queues)](const ClusterView& view) {
    return ObjectResponse([&](JsonWriter& out) { WriteEndangeredQueues(out, queues, view); });
  });
}

}  // namespace

Outcome PreviewPolicyChange(Call& call, proto::TopologyCommand command) {
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  if (previews_waiting >= kMaxPolicyPreviews) {
    return Unavailable(Text(kMaxPolicyPreviews, " previews are in progress already"));
  }
  ++previews_waiting;
  call.broker().background.Post(
      [held = call.shared_from_this(), records = call.topology().Records(),
       version = call.topology().version(), command = std::move(command)] {
        Outcome outcome = TryOnCopy(*held, records, version, command);
        --previews_waiting;
        if (outcome) held->Answer(*std::move(outcome));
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
  std::vector<Row> rows;
  for (const catalog::Vhost* vhost : call.Scope()) {
    for (const Policy* policy : call.topology().Policies(kKind, vhost->name))
      rows.push_back(RowOf(*policy));
  }
  return call.List(std::move(rows));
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

// Shovels and federation upstreams are what scripts look for here.
Outcome ListParameters(Call& call) { return call.Render({}); }
Outcome FindParameter(Call& /*call*/) { return NoSuchObject(); }

Outcome PutParameter(Call& call) {
  return BadRequest(Text("Quorate has no component '", call["component"],
                         "': shovels and federation are not implemented, and limits and operator "
                         "policies are at /api/vhost-limits and /api/operator-policies"));
}

Outcome ListGlobalParameters(Call& call) {
  std::vector<Row> rows;
  for (const catalog::GlobalParameter& parameter : call.topology().GlobalParameters()) {
    rows.push_back(
        {std::string(parameter.name), [name = std::string(parameter.name),
                                       value = std::string(parameter.value)](JsonWriter& out) {
           WriteGlobalParameter(out, {name, value});
         }});
  }
  return call.List(std::move(rows));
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

constexpr PolicyKind kUser = PolicyKind::kUser;
constexpr PolicyKind kOperator = PolicyKind::kOperator;

constexpr auto kPolicyRoutes = std::to_array<Route>({
    {"GET", "policies", Role::kManagement, ListPolicies<kUser>},
    {"GET", "policies/{vhost}", Role::kManagement, ListPolicies<kUser>},
    {"GET", "policies/{vhost}/{name}", Role::kPolicyMaker, ShowPolicy<kUser>},
    {"PUT", "policies/{vhost}/{name}", Role::kPolicyMaker, PutPolicy<kUser>},
    {"DELETE", "policies/{vhost}/{name}", Role::kPolicyMaker, DeletePolicy<kUser>},
    {"POST", "policies/{vhost}/{name}/preview", Role::kPolicyMaker, PreviewPolicy<kUser>},
    {"GET", "operator-policies", Role::kManagement, ListPolicies<kOperator>},
    {"GET", "operator-policies/{vhost}", Role::kManagement, ListPolicies<kOperator>},
    {"GET", "operator-policies/{vhost}/{name}", Role::kAdministrator, ShowPolicy<kOperator>},
    {"PUT", "operator-policies/{vhost}/{name}", Role::kAdministrator, PutPolicy<kOperator>},
    {"DELETE", "operator-policies/{vhost}/{name}", Role::kAdministrator, DeletePolicy<kOperator>},
    {"POST", "operator-policies/{vhost}/{name}/preview", Role::kAdministrator,
     PreviewPolicy<kOperator>},
    {"GET", "parameters", Role::kPolicyMaker, ListParameters},
    {"GET", "parameters/{component}", Role::kPolicyMaker, ListParameters},
    {"GET", "parameters/{component}/{vhost}", Role::kPolicyMaker, ListParameters},
    {"GET", "parameters/{component}/{vhost}/{name}", Role::kPolicyMaker, FindParameter},
    {"PUT", "parameters/{component}/{vhost}/{name}", Role::kPolicyMaker, PutParameter},
    {"DELETE", "parameters/{component}/{vhost}/{name}", Role::kPolicyMaker, FindParameter},
    {"GET", "global-parameters", Role::kPolicyMaker, ListGlobalParameters},
    {"GET", "global-parameters/{name}", Role::kPolicyMaker, ShowGlobalParameter},
    {"PUT", "global-parameters/{name}", Role::kPolicyMaker, PutGlobalParameter},
    {"DELETE", "global-parameters/{name}", Role::kPolicyMaker, DeleteGlobalParameter},
});

}  // namespace

std::span<const Route> PolicyRoutes() { return kPolicyRoutes; }

}  // namespace quorate::management
