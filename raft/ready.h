#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/ids.h"
#include "raft/types.h"

namespace quorate::raft {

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
