#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/ids.h"
#include "base/time.h"
#include "raft/types.h"

// What passes between the Raft core and the host that gives it a disk, a network and a clock.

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
  // See Raft::HoldsBack(). With zero, a leader holds nothing back.
  size_t most_held_bytes = 0;
  // For how long Raft::OnAwaitedAt() counts.
  Duration awaited_period{1000};
};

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

// One atomic, synced write. Queue it behind the earlier ones, even if it holds nothing, and call
// Raft::OnPersisted(sequence) once it is done.
struct LogWrite {
  uint64_t sequence = 0;
  std::optional<HardState> hard_state;
  // If not zero, first delete the stored entries from this index on.
  Index truncate_from;
  // They follow what then remains.
  std::vector<Entry> entries;
};

// The leader still led after Raft::ReadIndex(token) was called. `index` is its commit index.
struct ConfirmedRead {
  uint64_t token = 0;
  Index index;

  bool operator==(const ConfirmedRead&) const = default;
};

// Asks for the stored entries [first, last], or as many as fit in `max_bytes` but at least one.
// Always answer it, with Raft::OnLogRead().
struct LogRead {
  MemberId peer;
  Index first;
  Index last;
  size_t max_bytes = 0;

  bool operator==(const LogRead&) const = default;
};

// `peer` needs entries that were compacted. Repeats every second while it answers and needs them.
struct SnapshotNeeded {
  MemberId peer;

  bool operator==(const SnapshotNeeded&) const = default;
};

// The work that the host must do. None of it waits for `write` to finish, but `write` must be
// queued before any checkpoint that covers `committed`.
struct Ready {
  std::optional<LogWrite> write;
  std::vector<Message> messages;
  // To apply, in order. Each entry is handed out once.
  std::vector<Entry> committed;
  // Their indexes are reached once `committed` has been applied.
  std::vector<ConfirmedRead> reads;
  std::vector<LogRead> log_reads;
  std::vector<SnapshotNeeded> snapshots;
};

}  // namespace quorate::raft
