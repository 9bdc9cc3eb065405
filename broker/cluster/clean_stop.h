#pragma once

#include "base/loop.h"
#include "broker/cluster/membership/membership.h"
#include "broker/cluster/shard/loop_host.h"

// The steps of a clean stop. Each runs on the first loop and gives up after a while, because a node
// that just vanishes loses nothing either.

namespace quorate::cluster {

// Waits until no replica leads a group that another could lead.
void HandOverLeadership(const LoopHosts& hosts, Task done);

// Ends the incarnation, so that no other node waits for its lease.
void Resign(const LoopHosts& hosts, Membership& membership, Task done);

// Checkpoints every replica, so that the next start has little to replay.
void SaveEverything(const LoopHosts& hosts, Task done);

}  // namespace quorate::cluster
