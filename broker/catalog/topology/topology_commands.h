#pragma once

#include "broker/catalog/topology/topology_state.h"
#include "proto/topology.pb.h"

// The rules by which commands change a TopologyState.

namespace quorate::catalog {

// Says whether `command` is refused, changes nothing, or may be executed.
proto::TopologyResult Judge(const TopologyState& state, const proto::TopologyCommand& command);

// Only for a command whose judgement has `changed`.
void Execute(TopologyState& state, const proto::TopologyCommand& command, uint32_t version);

// The virtual host of a declaration, a bind or a command about a policy. Null if there is none.
const VhostNode* HostOf(const TopologyState& state, const proto::TopologyCommand& command);

// The search for what would apply to a queue or an exchange, were it declared now.
PolicyChoice ChoiceFor(const TopologyState& state, const proto::TopologyCommand& declaration);

}  // namespace quorate::catalog
