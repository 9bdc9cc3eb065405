#pragma once

#include "broker/management/definitions/definitions.h"
#include "proto/topology.pb.h"

namespace quorate::management {

// The virtual host, the name and the detail. It shows no password and no parameter's value.
ImportReport::Change DescribeChange(const proto::TopologyCommand& command);

}  // namespace quorate::management
