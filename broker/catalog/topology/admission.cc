// The checks that come before the log. They may differ between nodes and releases, since no replica
// repeats them.

#include "base/log.h"
#include "broker/catalog/arguments/policy.h"
#include "broker/catalog/arguments/queue_arguments.h"
#include "broker/catalog/topology/topology.h"
#include "broker/catalog/topology/topology_commands.h"
#include "broker/catalog/topology/topology_state.h"

namespace quorate::catalog {
namespace {

// Each rewrites the list of them all.
constexpr int kMostPolicyChanges = 1024;

// About what the command adds. A queue or an exchange holds a copy of its policies' definitions.
size_t GrowthOf(const proto::TopologyCommand& command, const VhostNode* host) {
  size_t bytes = command.ByteSizeLong();
  if (command.has_put_policy() && host != nullptr) {
    const proto::PolicyDefinition& policy = command.put_policy();
    bytes += (policy.name().size() + policy.definition().size()) *
             (host->queues.size() + host->exchanges.size());
  }
  return bytes;
}

// A changed password or limit adds next to nothing, and may be how an operator ends the trouble.
bool MayGrow(const proto::TopologyCommand& command, const proto::TopologyResult& preview) {
  return preview.created() ||
         (preview.changed() && (command.has_put_policy() || command.has_put_global_parameter() ||
                                command.has_put_link()));
}

// The name of the command's number of replicas, if that is no number.
std::string_view FindBadReplicas(const proto::TopologyCommand& command) {
  const auto is_bad = [](fields::FieldView value) { return value.AsInteger().value_or(0) <= 0; };
  if (command.put_global_parameter().name() == kDefaultReplicasParameter) {
    ByteReader reader(command.put_global_parameter().value());
    return is_bad(fields::FieldView::Read(reader)) ? kDefaultReplicasParameter : "";
  }
  const fields::TableView definition(command.put_policy().definition());
  const auto size = definition.Validate().ok() ? definition.Find(kReplicasPolicyKey) : std::nullopt;
  return size && is_bad(*size) ? kReplicasPolicyKey : "";
}

}  // namespace

Refusal Topology::CheckAdmission(const proto::TopologyCommand& command, size_t most_bytes) const {
  const VhostNode* host = HostOf(*state_, command);
  if ((command.has_put_policy() || command.has_delete_policy()) && host != nullptr &&
      host->policy_progress.changes_size() >= kMostPolicyChanges) {
    return PreconditionFailed(Text(kMostPolicyChanges,
                                   " changes of policies are under way in vhost '", host->name,
                                   "'; try again later"));
  }
  if (const std::string_view name = FindBadReplicas(command); !name.empty()) {
    return PreconditionFailed(
        Text("'", name, "' must be a positive whole number, such as 3, 5 or 7"));
  }
  if (command.has_put_policy()) {
    if (Refusal refusal = CheckRetentionPolicy(command.put_policy());
        refusal && Preview(command).changed())
      return refusal;
    const auto pattern = auth::Pattern::Compile(command.put_policy().pattern());
    if (pattern.ok() && !pattern->HasBoundedCost() && Preview(command).changed()) {
      return PreconditionFailed(
          "the policy's pattern is too large to be tried at every place in a name: shorten it, or "
          "begin it with ^");
    }
  }

  // The last quarter is kept for the virtual hosts that have little.
  const size_t growth = GrowthOf(command, host);
  const size_t shared_bytes = most_bytes / 4 * 3;
  const size_t small_bytes = most_bytes / 16;
  const bool is_small = host == nullptr || host->weight + growth <= small_bytes;
  if (bytes() + growth <= (is_small ? most_bytes : shared_bytes) ||
      !MayGrow(command, Preview(command))) {
    return std::nullopt;
  }
  return PreconditionFailed(Text("definitions have reached their limit of ",
                                 is_small ? most_bytes : shared_bytes,
                                 " bytes: delete queues, bindings or policies, or raise "
                                 "--memory-limit"));
}

}  // namespace quorate::catalog
