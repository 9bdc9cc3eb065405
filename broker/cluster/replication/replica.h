#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fifo.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/context/stored_state.h"
#include "broker/cluster/replication/group.h"
#include "broker/cluster/replication/hash_jury.h"
#include "broker/cluster/replication/lag_watch.h"
#include "broker/cluster/replication/reconfigurer.h"
#include "broker/cluster/replication/snapshots.h"
#include "raft/raft.h"
#include "storage/checkpoint.h"

namespace quorate::cluster {

// This node's replica of a Raft group: it connects the Raft core to the disk and the messenger.
class Replica final : public Group, private SnapshotReceiver::Host {
 public:
  // `machine` must already hold the state of `stored`.
  static absl::StatusOr<std::unique_ptr<Replica>> Create(LoopContext& context, GroupId id,
                                                         StateMachine& machine,
                                                         StoredReplica loaded);

  bool leading() const override { return raft_.IsLeader(); }
  Term term() const override { return raft_.term(); }
  Replica* replica() override { return this; }
  void Handle(PeerMessage& message) override;
  void Tick() override;

  const raft::Raft& raft() const { return raft_; }
  // The answer comes through StateMachine::OnReadConfirmed(), or never.
  void ConfirmLeadership(uint64_t token);
  void OnPeerLost(MemberId member);
  void OnPeerBack(MemberId member);
  // On the leader: clients of that member wait for this group, so its replica must not lag.
  void OnAwaitedAt(MemberId member);

  // Whether it lags its leader by no more than a moment, and is not about to be dropped by it.
  bool StaysCurrent() const;
  // Whether the group would now survive the loss of another replica as well as it ever can.
  bool IsCaughtUp() const;
  // Whether it is meant to stay, had caught up, and no longer keeps up.
  bool HasFallenBehind() const;
  // Whether a majority has another state. It must then serve nobody.
  bool is_outvoted() const { return jury_.is_outvoted(); }
  // Whether the group could elect a leader and rebuild this replica, if it were discarded now.
  bool IsDispensable() const;
  // Tries to stop leading. Returns whether it is worth waiting for that.
  bool HandOver();
  void Describe(GroupView& view) const;
  // Only from the leader.
  proto::GroupReport Report() const;

  // Queues what is still to be written, and returns what must outlast the replica's data.
  storage::DiskBatch Retire();

 private:
  Replica(LoopContext& context, GroupId id, StateMachine& machine, raft::Raft raft);

  void Step(const proto::Envelope& envelope, raft::Message message);
  void Send(const raft::Message& outgoing);
  void Flush();
  void SendHeldBackSoon();
  void Persist(const raft::LogWrite& write);
  void ReportPersisted();
  GroupClock::Machine MachineClocks() const;
  void SaveClock(storage::DiskBatch& batch);
  void ReadLog(const raft::LogRead& read);
  void NoticeLeadership();
  PeerMessage LeaderNotice() const;
  void ReleaseEntries();
  Index NeededByActivePeers() const;
  // The running count of `retained_`, at the nearest entry that it covers.
  uint64_t BytesThrough(Index index) const;
  uint64_t RetainedBytes() const {
    return retained_.empty() ? 0 : retained_.back() - truncated_bytes_;
  }
  void AdjustBrake();

  std::optional<Index> Append(SharedBytes data, WallTime stamp) override;
  bool IsFarAheadOfItsDisk() const override;
  bool HasUncommitted() const override { return raft_.last_index() > raft_.commit(); }
  void OnEntryApplied(const raft::Entry& entry) override;
  void AddToCheckpoint(raft::Position applied, storage::DiskBatch& batch) override;

  void PrepareForSnapshot(Task ready) override;
  void AbandonSnapshot() override;
  void InstallSnapshot(const storage::Checkpoint& checkpoint, std::vector<StateRecord> records,
                       storage::DiskBatch batch) override;

  raft::Raft raft_;
  Deferred flush_;
  bool will_send_held_back_ = false;
  raft::Position vote_floor_;
  Index stored_last_;
  // The last write that has finished, until Raft has been told.
  std::optional<uint64_t> persisted_;
  // Of the entries that are on their way to the disk.
  size_t unwritten_bytes_ = 0;
  // As of the last entry applied.
  raft::Configuration configuration_;
  storage::Checkpoint checkpoint_;
  // A running count of the cost of entries: its value after each applied one that is still stored,
  // and before the first of them.
  Fifo<uint64_t> retained_;
  uint64_t truncated_bytes_ = 0;

  Term led_term_;
  Metronome announcing_{kAnnouncePeriod};
  ReplicaCounters counters_;
  // The proposal that is being timed, if any.
  Index timed_;
  Instant timed_since_;
  Metronome sampling_{kRetryPeriod};
  Index sampled_commit_;
  // It has a leader and lags it by no more than a moment.
  bool is_current_ = false;

  LagWatch lag_;
  Reconfigurer reconfigurer_;
  HashJury jury_;
  SnapshotSender snapshot_sender_;
  SnapshotReceiver snapshot_receiver_;
};

}  // namespace quorate::cluster
