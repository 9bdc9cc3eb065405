#pragma once

#include <vector>

#include "base/ids.h"
#include "raft/types.h"

namespace quorate::raft {

// What a replica finds on its disk. A new replica sets only `configuration`, to the one that the
// group was founded with, whether or not it is named there.
struct StoredState {
  HardState hard_state;
  // The entry just before the first stored one.
  Position base;
  // The terms of the stored entries, from base.index + 1. Runs past `applied` may be left out.
  std::vector<TermRun> terms;
  // The index of the checkpoint, at least base.index, and the configuration as of it.
  Index applied;
  Configuration configuration;
  // Every stored entry after `applied`.
  std::vector<Entry> entries;
  // Where the log ended when this member last discarded it. The replica votes for no log that is
  // behind this, its own included, since a leader may have counted on those entries.
  Position vote_floor;
};

}  // namespace quorate::raft
