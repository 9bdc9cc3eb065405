#pragma once

#include "broker/management/routes/call.h"
#include "proto/topology.pb.h"

namespace quorate::management {

// Answers with the queues whose limits the put or deletion of a policy would tighten. It tries the
// command on a copy of the topology, in the background.
Outcome PreviewPolicyChange(Call& call, proto::TopologyCommand command);

}  // namespace quorate::management
