#pragma once

#include "absl/status/status.h"
#include "base/loop.h"
#include "broker/cli/settings/configuration.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/topology_admin.h"

namespace quorate::daemon {

// Whether a new cluster with these settings is to have no user guest.
bool ReplacesGuest(const cli::Configuration& configuration);

// Gives the cluster its first administrator, if it has never had one, and then applies what is new
// in the definitions. Both are safe for every node to do at every start.
//
// It blocks until that is done, for however long the cluster is unavailable, so call it on a thread
// of its own. What can wait goes on behind, so all that it is given must last as long as the
// process. `loop` is the gateway's.
absl::Status Provision(const cli::Configuration& configuration, Loop& loop,
                       cluster::Gateway& gateway, cluster::TopologyAdmin& admin);

}  // namespace quorate::daemon
