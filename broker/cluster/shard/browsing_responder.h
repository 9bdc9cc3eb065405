#pragma once

#include "broker/cluster/context/status.h"
#include "broker/cluster/shard/loop_host.h"

namespace quorate::cluster {

// Answers a proto::BrowseQuestion from this node's replica, if that leads its shard or knows of no
// leader. The answer ends early once it has 16 MiB, or has taken 64 MiB of reading from disk; it
// has at least one message, of whose body it gives at most 16 MiB.
Responder BrowsingResponder(const LoopHosts& hosts);

}  // namespace quorate::cluster
