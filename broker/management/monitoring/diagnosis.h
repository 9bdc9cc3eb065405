#pragma once

#include <vector>

#include "broker/cluster/context/status.h"
#include "broker/management/json/json_writer.h"
#include "broker/management/monitoring/client_json.h"

// What a cluster's status means for an operator.

namespace quorate::management {

// The members `status`, `problems`, `nodes` and `groups`, from what Node::Inspect() gave.
// Of `connections`, it names those that hold most on a node that is low on memory.
void WriteDiagnosis(JsonWriter& out, const cluster::ClusterStatus& status,
                    std::vector<ConnectionEntry> connections = {});

bool IsLowOnMemory(const cluster::MemberStatus& member);

}  // namespace quorate::management
