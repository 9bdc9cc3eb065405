#pragma once

#include "base/loop.h"
#include "broker/cluster/membership.h"
#include "broker/cluster/worker.h"

// The steps of a clean stop. Each runs on the first loop and gives up after a while, because a node
// that just vanishes loses nothing either.

namespace quorate::cluster {

// Waits until no replica leads a group that another could lead.
void HandOverLeadership(const Crew& crew, Task done);

// Ends the incarnation, so that no other node waits for its lease.
void Resign(const Crew& crew, Membership& membership, Task done);

// Checkpoints every replica, so that the next start has little to replay.
void SaveEverything(const Crew& crew, Task done);

}  // namespace quorate::cluster
