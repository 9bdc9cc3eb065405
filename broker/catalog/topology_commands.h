#pragma once

#include <span>

#include "absl/status/status.h"
#include "base/state_record.h"
#include "broker/catalog/topology_state.h"
#include "proto/topology.pb.h"

// The rules by which commands and saved records enter a TopologyState.

namespace quorate::catalog {

// Says whether `command` is refused, changes nothing, or may be executed.
proto::TopologyResult Judge(const TopologyState& state, const proto::TopologyCommand& command);

// Only for a command whose judgement has `changed`.
void Execute(TopologyState& state, const proto::TopologyCommand& command);

// Fills a new state. After a failure it is fit only to be thrown away.
absl::Status Restore(TopologyState& state, std::span<const StateRecord> records);

}  // namespace quorate::catalog
