#pragma once

#include "broker/cluster/context/status.h"
#include "broker/management/json/json_writer.h"

// What a cluster's status means for an operator.

namespace quorate::management {

// The members `status`, `problems`, `nodes` and `groups`, from what Node::Inspect() gave.
void WriteDiagnosis(JsonWriter& out, const cluster::ClusterStatus& status);

}  // namespace quorate::management
