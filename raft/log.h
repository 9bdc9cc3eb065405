#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fifo.h"
#include "raft/host.h"
#include "raft/types.h"

namespace quorate::raft {

// What an entry counts for in limits on bytes.
inline size_t WeightOf(const Entry& entry) { return entry.data.size() + sizeof(Entry); }

// A replica's log: the term of every stored entry, the data of recent ones, the configurations
// among them, and how far each has got towards the disk and the state machine.
class EntryLog {
 public:
  static absl::StatusOr<EntryLog> Restore(StoredState stored);

  Position base() const { return base_; }
  Position last() const { return last_; }
  Index commit() const { return commit_; }
  // The disk holds this very log up to here.
  Index durable() const { return durable_; }
  Index first_cached() const { return last_.index + 1 - cache_.size(); }
  size_t cached_bytes() const { return cached_bytes_; }

  const Configuration& configuration() const { return configurations_.back().configuration; }
  const Configuration& committed_configuration() const {
    return configurations_.front().configuration;
  }
  bool IsConfigurationCommitted() const { return configurations_.size() == 1; }
  // The one before the latest, which must not be committed.
  const Configuration& previous_configuration() const {
    return configurations_[configurations_.size() - 2].configuration;
  }

  // Absent outside [base, last].
  std::optional<Term> TermAt(Index index) const;
  bool Contains(Position position) const { return TermAt(position.index) == position.term; }

  // The last entry that a log holding `other` could share with this one. Its term is zero if it
  // lies before the base.
  Position LastPossibleMatch(Position other) const;

  // The entries from `first`, which must be cached or just past the end.
  std::span<const Entry> CachedFrom(Index first) const;

  // Replaces the entries from entry.index on, none of which may be committed.
  void Put(Entry entry);

  // Returns whether the commit index rose.
  bool CommitTo(Index index);
  std::vector<Entry> TakeCommitted();

  bool HasUnwritten() const { return written_ < last_.index; }
  LogWrite TakeWrite(uint64_t sequence);
  void OnPersisted(uint64_t sequence);

  void Release(Index index);
  void Compact(Index index);

  // Moves the base to `snapshot`, which must be past the commit index. Returns whether the entries
  // after it were kept.
  bool RestoreSnapshot(Position snapshot, Configuration configuration);

 private:
  struct ConfigurationAt {
    Index index;
    Configuration configuration;
  };
  struct WriteInProgress {
    uint64_t sequence = 0;
    Index last;
  };

  EntryLog() = default;

  void CheckInvariants() const;
  void TruncateFrom(Index index);
  void ForgetWritesAfter(Index index);
  void Evict(Index index);

  Position base_;
  Position last_;
  // Covers (base, last]. The first run may begin earlier.
  std::vector<TermRun> terms_;
  // A suffix of the log, with at least every entry that is not yet both applied and durable.
  Fifo<Entry> cache_;
  size_t cached_bytes_ = 0;
  // The committed configuration, then those that follow it.
  std::vector<ConfigurationAt> configurations_;

  Index commit_;
  Index applied_;   // handed out to be applied
  Index released_;  // the host no longer wants these cached
  Index written_;   // handed out to be written
  Index durable_;
  bool must_truncate_ = false;  // the disk has entries after `written_`
  Fifo<WriteInProgress> writes_;
};

}  // namespace quorate::raft
