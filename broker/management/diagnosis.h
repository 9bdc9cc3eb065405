#pragma once

#include <string>

#include "broker/cluster/status.h"
#include "broker/management/json_writer.h"

// What a cluster's status means for an operator.

namespace quorate::management {

// Says which groups would lack a majority if the member stopped now. Empty if none would.
std::string FindGroupsAtRisk(const cluster::ClusterStatus& status, const std::string& member);

// The members `status`, `problems`, `nodes` and `groups`.
void WriteDiagnosis(JsonWriter& out, const cluster::ClusterStatus& status);

}  // namespace quorate::management
