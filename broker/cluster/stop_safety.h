#pragma once

#include <string>
#include <vector>

#include "broker/cluster/status.h"

namespace quorate::cluster {

// Says which groups would lack a majority of current replicas if the member stopped now. Empty if
// none would. `status` must come from Node::Inspect().
std::string FindGroupsAtRisk(const ClusterStatus& status, const std::string& member);

// Names the first few, and counts the rest.
std::string NameSomeGroups(const std::vector<GroupId>& groups);

}  // namespace quorate::cluster
