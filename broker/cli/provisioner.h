#pragma once

#include "absl/status/status.h"
#include "base/loop.h"
#include "broker/auth/authenticator.h"
#include "broker/cli/configuration.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/topology_admin.h"

namespace quorate::cli {

// Gives the cluster its first administrator, if it has never had one, and then imports the
// definitions. Both are safe for every node to do at every start.
//
// It blocks until that is done, for however long the cluster is unavailable, so call it on a thread
// of its own. `loop` is the gateway's, and `admin` must live as long as that does.
absl::Status Provision(const Configuration& configuration, Loop& loop, cluster::Gateway& gateway,
                       cluster::TopologyAdmin& admin, auth::Authenticator& authenticator);

}  // namespace quorate::cli
