#pragma once

#include "broker/catalog/topology/topology_state.h"
#include "proto/topology.pb.h"

// The rules of the commands about virtual hosts, users, rights, limits, policies and parameters.

namespace quorate::catalog {

// Fills an empty state with what a new cluster has.
void AddDefaults(TopologyState& state);

// As Judge() and Execute(), which hand over the commands that are not theirs.
proto::TopologyResult JudgeAdministration(const TopologyState& state,
                                          const proto::TopologyCommand& command);
void ExecuteAdministration(TopologyState& state, const proto::TopologyCommand& command);

}  // namespace quorate::catalog
