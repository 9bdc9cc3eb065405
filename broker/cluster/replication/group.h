#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "base/lifetime.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/replication/brake.h"
#include "broker/cluster/replication/group_clock.h"
#include "broker/cluster/replication/state_machine.h"
#include "raft/types.h"

namespace quorate::cluster {

class Replica;

// A sequence of entries and the state machine that applies them: it admits the batches of senders,
// applies what is committed, and writes checkpoints behind. A subclass decides what is committed.
class Group {
 public:
  Group(LoopContext& context, GroupId id, StateMachine& machine);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  virtual ~Group();

  GroupId id() const { return id_; }
  Index applied() const { return applied_.index; }

  virtual bool leading() const = 0;
  virtual Term term() const = 0;
  // Null for a local shard.
  virtual Replica* replica() { return nullptr; }
  // Returns the entry's index, or nothing if this is not a leader that takes entries now.
  std::optional<Index> Propose(SharedBytes data);
  // Whether all that earlier leaders left in the log has been applied.
  bool HasAppliedOwnTerm() const { return applied_.term == term(); }

  // The stamp that an entry would get now. Only on the leader.
  WallTime Now();
  // False while the cluster is at version 1, whose stamps come from wall clocks.
  bool keeps_own_time() const { return clock_.is_started(); }

  virtual void Handle(PeerMessage& message);
  virtual void Tick();

  // While a backup has a fence up, the leader takes no entry and batches wait. Fences end with its
  // leadership.
  void RaiseFence() { ++fences_; }
  void LowerFence();
  bool is_fenced() const { return fences_ > 0; }

  void FinishStalledEntry();
  // The entry being applied may add this much more than its own size to a checkpoint.
  void NoteCopies(uint64_t bytes);

  // Checkpoints as soon as it can, and then runs `done`, before any further checkpoint begins.
  void Checkpoint(Task done);

 protected:
  // What counts for an entry against limits in bytes, beside its data.
  static constexpr uint64_t kEntryOverhead = 256;

  // Queues the entry after the last one, for ApplyCommitted().
  void Commit(raft::Entry entry) {
    unapplied_bytes_ += entry.data.size() + kEntryOverhead;
    committed_.push_back(std::move(entry));
  }
  bool is_stalled() const { return stalled_; }
  uint64_t unapplied_bytes() const { return unapplied_bytes_; }
  // Leaves for later what would outlast a slice.
  void ApplyCommitted();
  // Forgets what was committed and not applied, because the state machine is now at `position`.
  void JumpTo(raft::Position position);
  void OnLeadershipChanged();
  virtual bool IsFarAheadOfItsDisk() const { return false; }
  // Takes the batches that have no more reason to wait.
  void AdmitWaiting();
  // Makes sure that a checkpoint comes within kIdleCheckpointDelay.
  void NoteUnsaved();
  // While the group's segments are being written by someone else.
  void HoldCheckpoints();
  void ReleaseCheckpoints();

  virtual std::optional<Index> Append(SharedBytes data, WallTime stamp) = 0;
  virtual bool HasUncommitted() const { return false; }
  virtual void OnEntryApplied(const raft::Entry& /*entry*/) {}
  // Adds the log's share to a checkpoint of the state at `applied`.
  virtual void AddToCheckpoint(raft::Position /*applied*/, storage::DiskBatch& /*batch*/) {}

  LoopContext& context_;
  StateMachine& machine_;
  Deferred apply_;
  GroupClock clock_;
  Brake brake_;
  // Since the process started.
  bool has_been_current_ = false;
  Lifetime lifetime_;

 private:
  // What the leader has taken from a sender in this term.
  struct Intake {
    uint64_t next = 0;
    bool asked_to_resend = false;
  };

  bool IsTooFarBehindToAdmit() const;
  bool GathersMore();
  std::deque<PeerMessage>::iterator NextToAdmit();
  void Admit(const PeerMessage& message);
  void FinishEntry();
  void PaceCheckpoints();
  bool IsWorthSaving() const;
  void TryCheckpoint();
  void OnCheckpointWritten(std::vector<Task> waiters);

  const GroupId id_;
  absl::btree_map<SenderId, Intake> intakes_;
  // In the order of their arrival. Each sender bounds its own.
  std::deque<PeerMessage> waiting_submits_;
  size_t waiting_bytes_ = 0;
  bool is_gathering_timed_ = false;
  bool has_gathered_enough_ = false;
  int fences_ = 0;

  Fifo<raft::Entry> committed_;
  uint64_t unapplied_bytes_ = 0;
  raft::Position applied_;
  bool stalled_ = false;

  uint64_t unsaved_bytes_ = 0;
  uint64_t unsaved_copies_ = 0;
  std::optional<Instant> unsaved_since_;
  // What the last checkpoint wrote.
  uint64_t last_record_bytes_ = 0;
  uint64_t last_lanes_ = 0;
  bool checkpoint_wanted_ = false;
  bool saving_ = false;
  // An unfinished snapshot or checkpoint may have left segments above the stored tails.
  bool may_have_strays_;
  std::vector<Task> checkpoint_waiters_;
  Deferred retry_checkpoint_{context_.loop, [this] { TryCheckpoint(); }};
};

// The unreplicated group of a sender's transient queues. An entry is committed once it is proposed,
// and checkpoints only spill messages.
class LocalGroup final : public Group {
 public:
  LocalGroup(LoopContext& context, GroupId id, StateMachine& machine);

  bool leading() const override { return true; }
  Term term() const override { return Term(1); }

 private:
  std::optional<Index> Append(SharedBytes data, WallTime stamp) override;

  Index last_;
};

}  // namespace quorate::cluster
