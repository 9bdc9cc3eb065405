#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "broker/catalog/model/entities.h"
#include "broker/catalog/model/refusal.h"
#include "broker/fields/field_table.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

inline constexpr std::string_view kReplicasPolicyKey = "target-group-size";

// Refuses a bad pattern or target, an unknown key, and a value that would not do as an argument.
Refusal CheckPolicy(const proto::PolicyDefinition& definition);

// Why a key that is accepted in a policy does nothing; empty if it does something.
std::string_view WhyPolicyKeyIsIdle(std::string_view name);
// Why a key that RabbitMQ has is refused; empty for any other.
std::string_view WhyPolicyKeyIsUnimplemented(std::string_view name);

// The first key of a policy's definition that RabbitMQ lacks for that type of queue, if any.
std::string_view KeyThatTypeLacks(std::string_view definition, QueueType type);
// Whether it has a key that releases without streams refuse.
bool NeedsStreams(const proto::PolicyDefinition& definition);
bool CoversQueues(std::string_view apply_to, QueueType type);
// Whether `spares_other_types` makes any difference to such a policy.
bool SparingMatters(std::string_view apply_to, std::string_view definition);

// A queue or an exchange, as policies see it.
struct PolicyTarget {
  static PolicyTarget OfQueue(std::string_view name, QueueType type) { return {type, name}; }

  // Absent for an exchange.
  std::optional<QueueType> queue_type;
  std::string_view name;
};

struct PolicyNode : Policy {
  // Every name that matches starts so. Some frameworks make a policy for each queue, and this rules
  // out nearly all of those faster than their patterns would.
  std::string prefix;
  // By QueueType.
  std::array<bool, 3> spares{};
};

inline PolicyKind KindOf(const proto::PolicyDefinition& definition) {
  return definition.is_operator() ? PolicyKind::kOperator : PolicyKind::kUser;
}

// Views the definition's `vhost`. With an invalid pattern, it matches nothing.
PolicyNode PolicyOf(const proto::PolicyDefinition& definition);

// Whether it applies to the target if its pattern matches, as far as can be told without that.
bool MayApply(const PolicyNode& policy, PolicyTarget target);

// Either may be null. `ceiling` is the operator's.
AppliedPolicies Merge(const Policy* policy, const Policy* ceiling);

// A queue's arguments as its policies amend them. Which of the two counts depends on the key.
std::string EffectiveArguments(std::string_view arguments, std::string_view policy_definition);

// The keys that federate an exchange or a queue, of which a policy may have one.
inline constexpr std::string_view kUpstreamKey = "federation-upstream";
inline constexpr std::string_view kUpstreamSetKey = "federation-upstream-set";
inline constexpr std::string_view kUpstreamPatternKey = "federation-upstream-pattern";

// The first of those that a definition has.
std::optional<fields::TableEntry> FindFederation(std::string_view definition);

}  // namespace quorate::catalog
