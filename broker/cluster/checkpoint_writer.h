#pragma once

#include <optional>
#include <vector>

#include "base/lifetime.h"
#include "broker/cluster/context.h"
#include "broker/cluster/state_machine.h"
#include "storage/disk.h"

namespace quorate::cluster {

struct PendingCheckpoint {
  GroupId group;
  // If present, every other message on disk is a stray, and goes first.
  std::optional<std::vector<LiveIds>> kept;
  StateMachine::Changes changes;
  // The log's share.
  storage::DiskBatch batch;
  // Runs once all of it can be read back.
  Task done;
};

// Writes a checkpoint, unsynced: if a power cut takes it, it takes the deletion of the log too.
//
// Messages that are too many for one write go ahead in several, so that neither memory nor the wait
// of other writes grows with their number. Until the last write they are strays, which a restart
// ignores. `lifetime` cancels what is left.
void WriteCheckpoint(const Context& context, const Lifetime& lifetime,
                     PendingCheckpoint checkpoint);

}  // namespace quorate::cluster
