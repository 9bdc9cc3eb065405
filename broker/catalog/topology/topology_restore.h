#pragma once

#include <span>

#include "absl/status/status.h"
#include "base/state_record.h"
#include "broker/catalog/topology/topology_state.h"

namespace quorate::catalog {

// Adds saved records to a state. After a failure it is fit only to be thrown away.
//
// It checks that they hold together, but not by today's rules: what an earlier version accepted
// must still load.
absl::Status Restore(TopologyState& state, std::span<const StateRecord> records);

}  // namespace quorate::catalog
