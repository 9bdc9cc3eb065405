#pragma once

#include <cstddef>
#include <cstdint>

#include "base/ids.h"
#include "base/time.h"

namespace quorate::raft {

struct Options {
  MemberId self;
  // Varies the election timeouts. It is mixed with `self`.
  uint64_t seed = 0;

  // No more than this counts between two ticks, so a process that was starved blames nobody.
  Duration longest_tick{100};
  Duration heartbeat_period{200};
  // A follower campaigns after `election_timeout` of silence, plus up to `election_jitter`.
  Duration election_timeout{1000};
  Duration election_jitter{300};
  // The time between the campaigns of successive voters when the leader is known to be gone.
  Duration campaign_stagger{50};
  Duration transfer_timeout{500};
  Duration snapshot_reminder_period{1000};

  // An append holds at least one entry, however large.
  size_t max_append_bytes = size_t{1} << 20;
  // No append is sent to a peer that has this much unacknowledged.
  size_t window_bytes = size_t{16} << 20;
};

}  // namespace quorate::raft
