#pragma once

#include "broker/catalog/topology/topology_state.h"
#include "proto/topology.pb.h"

// The rules by which commands change a TopologyState.

namespace quorate::catalog {

// Says whether `command` is refused, changes nothing, or may be executed.
proto::TopologyResult Judge(const TopologyState& state, const proto::TopologyCommand& command);

// Only for a command whose judgement has `changed`.
void Execute(TopologyState& state, const proto::TopologyCommand& command);

// What would apply to the queue, were it declared now.
AppliedPolicies PoliciesFor(const TopologyState& state, const proto::QueueDefinition& definition);

}  // namespace quorate::catalog
