// How a TopologyState keeps its policies, and what they say about its queues and exchanges.

#include <algorithm>
#include <utility>

#include "broker/catalog/arguments/exchange_arguments.h"
#include "broker/catalog/topology/topology_records.h"
#include "broker/catalog/topology/topology_state.h"

namespace quorate::catalog {
namespace {

using Change = proto::PolicyProgress::Change;

PolicySet::Changes OnlyChangeOf(const proto::PolicyDefinition& definition) {
  PolicySet::Changes changes;
  Change& change = *changes.Add();
  change.set_is_operator(definition.is_operator());
  change.set_name(definition.name());
  return changes;
}

void EraseChanges(proto::PolicyProgress& progress, absl::FunctionRef<bool(const Change&)> is_over) {
  PolicySet::Changes& changes = *progress.mutable_changes();
  changes.erase(std::remove_if(changes.begin(), changes.end(), is_over), changes.end());
}

}  // namespace

void TopologyState::AddPolicy(const proto::PolicyDefinition& definition) {
  PutPolicy(definition);
  const VhostNode& host = vhosts_.at(definition.vhost());
  if (host.policy_progress.revision() != 0) return;
  for (const StandardExchange& standard : kStandardExchanges) {
    if (standard.name != kEventExchange)
      Reapply(*host.FindExchange(standard.name), OnlyChangeOf(definition));
  }
}

void TopologyState::AddPolicyProgress(const proto::PolicyProgress& progress) {
  VhostNode& host = vhosts_.at(progress.vhost());
  for (const auto& standard : progress.standard_exchanges()) {
    SetPolicies(*host.FindExchange(standard.name()), FromProto(standard.policies()));
  }
  SetPolicyProgress(host, progress);
}

void TopologyState::PutPolicy(const proto::PolicyDefinition& definition) {
  RemovePolicy(definition);
  VhostNode& host = vhosts_.at(definition.vhost());
  PolicyNode& policy = host.policies.of(KindOf(definition))[definition.name()];
  policy = PolicyOf(definition);
  policy.vhost = host.name;
  Track(&host, RecordOf(policy), policy.pattern.bytes());
}

void TopologyState::RemovePolicy(const proto::PolicyDefinition& definition) {
  VhostNode& host = vhosts_.at(definition.vhost());
  if (const auto removed = host.policies.of(KindOf(definition)).extract(definition.name())) {
    Untrack(&host, RecordOf(removed.mapped()), removed.mapped().pattern.bytes());
  }
}

void TopologyState::NotePolicyChange(const proto::PolicyDefinition& changed) {
  VhostNode& host = vhosts_.at(changed.vhost());
  proto::PolicyProgress progress = host.policy_progress;
  progress.set_revision(TakeSerial());
  EraseChanges(progress, [&](const Change& change) {
    return change.is_operator() == changed.is_operator() && change.name() == changed.name();
  });
  Change& change = *progress.add_changes() = OnlyChangeOf(changed)[0];
  change.set_revision(progress.revision());
  SetPolicyProgress(host, std::move(progress));
}

// The order of the hash maps does not show in the result.
void TopologyState::Reapply(const proto::PolicyDefinition& changed) {
  ++policy_changes_;
  const PolicySet::Changes changes = OnlyChangeOf(changed);
  const VhostNode& host = vhosts_.at(changed.vhost());
  for (QueueNode* queue : host.queues) {
    const PolicyTarget target = PolicyTarget::OfQueue(queue->name, queue->type());
    SetPolicies(*queue, host.policies.ApplyAtAnyCost(
                            host.policies.ChooseAgain(target, queue->policies(), changes)));
  }
  for (const auto& exchange : host.exchanges) Reapply(*exchange, changes);
}

void TopologyState::Reapply(ExchangeNode& exchange, const PolicySet::Changes& changes) {
  if (exchange.name.empty()) return;
  const PolicySet& policies = exchange.host->policies;
  SetPolicies(exchange, policies.ApplyAtAnyCost(policies.ChooseAgain({.name = exchange.name},
                                                                     exchange.policies, changes)));
}

bool TopologyState::Assign(const proto::PolicyAssignments& assignments) {
  const auto found = vhosts_.find(assignments.vhost());
  if (found == vhosts_.end() ||
      found->second.policy_progress.revision() != assignments.revision()) {
    return false;
  }
  VhostNode& host = found->second;
  ++policy_changes_;
  for (const proto::PolicyAssignments::Assignment& assignment : assignments.assignments()) {
    if (assignment.has_queue()) {
      QueueNode* queue = FindQueue(FromProto(assignment.queue()));
      if (queue == nullptr || queue->host_node() != &host || queue->hidden()) continue;
      SetPolicies(*queue, host.policies.Apply(assignment.chosen()));
    } else if (ExchangeNode* exchange = host.FindExchange(assignment.exchange())) {
      SetPolicies(*exchange, host.policies.Apply(assignment.chosen()));
    }
  }
  proto::PolicyProgress progress = host.policy_progress;
  EraseChanges(progress,
               [&](const Change& change) { return change.revision() <= assignments.completes(); });
  SetPolicyProgress(host, std::move(progress));
  return true;
}

void TopologyState::SetPolicies(QueueNode& queue, AppliedPolicies policies) {
  if (policies == queue.policies()) return;
  Untrack(queue.host_node(), RecordOf(queue));
  QueueTraits traits = *queue.traits;
  traits.policies = std::move(policies);
  Reconfigure(queue, std::move(traits));
  queue.changed_at = policy_changes_;
  NoteChange(Touched::Kind::kQueue, queue.vhost(), queue.name);

  Track(queue.host_node(), RecordOf(queue));
}

void TopologyState::SetPolicies(ExchangeNode& exchange, AppliedPolicies policies) {
  if (policies == exchange.policies) return;
  if (HasRecord(exchange)) Untrack(exchange.host, RecordOf(exchange));
  exchange.policies = std::move(policies);
  exchange.alternate = AlternateOf(exchange);
  NoteChange(Touched::Kind::kExchange, exchange.vhost, exchange.name);
  if (HasRecord(exchange)) Track(exchange.host, RecordOf(exchange));
}

void TopologyState::SetPolicyProgress(VhostNode& host, proto::PolicyProgress progress) {
  if (host.policy_progress.revision() != 0) tracker_.Remove(RecordOf(host.policy_progress));
  progress.set_vhost(host.name);
  progress.clear_standard_exchanges();
  for (const StandardExchange& standard : kStandardExchanges) {
    const ExchangeNode* exchange = host.FindExchange(standard.name);
    if (exchange == nullptr || exchange->policies == AppliedPolicies()) continue;
    proto::PolicyProgress::StandardExchange& saved = *progress.add_standard_exchanges();
    saved.set_name(standard.name);
    *saved.mutable_policies() = ToProto(exchange->policies);
  }
  host.policy_progress = std::move(progress);
  if (host.policy_progress.revision() != 0) tracker_.Add(RecordOf(host.policy_progress));

  if (host.policy_progress.changes().empty()) {
    unsettled_vhosts_.erase(host.name);
  } else {
    unsettled_vhosts_.insert(host.name);
  }
}

}  // namespace quorate::catalog
