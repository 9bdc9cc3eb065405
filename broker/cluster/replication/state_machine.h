#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/lifetime.h"
#include "base/segment.h"
#include "base/state_record.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/peer_message.h"
#include "broker/queue/model/shard_types.h"
#include "raft/host.h"
#include "raft/types.h"
#include "storage/disk.h"

namespace quorate::cluster {

// The hash of a group's state at the entry that asked for it.
struct StateHash {
  Index index;
  uint64_t hash = 0;

  bool operator==(const StateHash&) const = default;
};

// What a Group drives: the catalog or a shard, with the duties of its leader.
class StateMachine {
 public:
  struct Changes {
    std::vector<StateRecord> records;
    SegmentChanges segments;
  };

  virtual ~StateMachine() = default;

  // Returns false if it must wait for the disk. It then calls Group::FinishStalledEntry() later.
  virtual bool Apply(const raft::Entry& entry) = 0;
  // Follows each run of entries.
  virtual void OnApplied() = 0;
  virtual void OnLeadershipChanged() = 0;
  // On a leader, precedes each batch that is taken from a sender.
  virtual void BeforeAdmission() {}
  // On a leader, precedes each entry, and may propose others.
  virtual void BeforeProposal() {}
  virtual void OnReadConfirmed(const raft::ConfirmedRead& /*read*/) {}
  // Gets the group's messages that are not for its log.
  virtual void Handle(PeerMessage& /*message*/) {}

  // The latest stamp that has counted.
  virtual WallTime Time() const { return {}; }
  // Its index is zero if no entry has asked since the state was loaded.
  virtual StateHash LastHash() const = 0;

  virtual queue::UnstoredBytes Unstored() const { return {}; }
  // Does a slice of the work of TakeChanges() and returns true, if that would take long.
  virtual bool PrepareChanges() { return false; }
  // What changed since the last call.
  virtual Changes TakeChanges() = 0;
  virtual void OnCheckpointWritten() {}
  // For each lane, the id below which the last checkpoint has stored all that is live.
  virtual std::vector<LiveIds> StoredTails() const { return {}; }

  // Checks another replica's records, and lists the messages that they need.
  virtual absl::StatusOr<std::vector<LiveIds>> Survey(
      std::span<const StateRecord> records) const = 0;
  // Replaces the state with records that Survey() has accepted.
  virtual void Install(std::vector<StateRecord> records) = 0;
};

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
void WriteCheckpoint(const LoopContext& context, const Lifetime& lifetime,
                     PendingCheckpoint checkpoint);

}  // namespace quorate::cluster
