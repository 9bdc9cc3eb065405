#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "base/segment.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/replication/state_machine.h"
#include "proto/cluster.pb.h"
#include "raft/raft.h"
#include "storage/checkpoint.h"

// The parts of proto::Snapshot.

namespace quorate::cluster {

proto::Snapshot::Offer EncodeOffer(const storage::Checkpoint& checkpoint);
// Its log starts where it ends. Absent if the offer is malformed.
std::optional<storage::Checkpoint> DecodeOffer(const proto::Snapshot::Offer& offer);

inline LaneId LaneOf(const proto::Snapshot::Range& range) {
  return {QueueId(range.queue()), range.lane()};
}

SharedBytes EncodeMessages(std::span<const StoredMessage> messages);
// Absent unless the payload is well formed and its ids rise within `range`.
std::optional<LaneMessages> DecodeMessages(const proto::Snapshot::Range& range,
                                           const SharedBytes& payload);

// Lets other replicas pull a checkpoint. It holds a view of the disk as it was then, so the group
// goes on meanwhile, and it keeps no position, so any pull may be repeated.
class SnapshotSender {
 public:
  SnapshotSender(LoopContext& context, GroupId group) : context_(context), group_(group) {}

  // `checkpoint` must be the group's last one on disk, with no other being written.
  void Offer(MemberId peer, const storage::Checkpoint& checkpoint);
  // Returns false if there is no offer that a log starting after `log_base` could continue.
  bool OfferAgain(MemberId peer, Index log_base);
  // A pull or a keep-alive.
  void Handle(const PeerMessage& message);
  // Forgets the offers that have served their purpose or been ignored.
  void Tick(const raft::Raft& raft);

  struct Progress {
    // Of the snapshot's last entry.
    Index index;
    uint64_t bytes_sent = 0;
  };
  // Zero if the peer has no offer.
  Progress ProgressOf(MemberId peer) const;
  std::optional<Index> LowestOffer() const;
  // The bytes of the largest transfer since ForgetSizes(), so far.
  uint64_t largest_transfer() const { return largest_transfer_; }
  void ForgetSizes() { largest_transfer_ = 0; }

 private:
  struct Transfer {
    uint64_t id = 0;
    storage::Checkpoint checkpoint;
    std::shared_ptr<const storage::DiskView> view;
    Instant last_used;
    // Of the last pull.
    uint64_t step = 0;
    uint64_t attempt = 0;
    int reads = 0;
    uint64_t bytes_sent = 0;
  };

  void Serve(MemberId peer, Transfer& transfer, const proto::Snapshot& request);
  void Reassure(MemberId peer, const Transfer& transfer);

  LoopContext& context_;
  const GroupId group_;
  absl::btree_map<MemberId, Transfer> transfers_;
  uint64_t largest_transfer_ = 0;
  Lifetime lifetime_;
};

// Pulls a checkpoint from another replica: first its records, then the messages that they need and
// this replica lacks.
//
// A message never changes, so those that arrive are written straight to segments, above all that
// the replica's own checkpoint knows of. Nothing else changes until one write installs the records,
// so a crash on either side leaves the old state whole.
class SnapshotReceiver {
 public:
  class Host {
   public:
    virtual ~Host() = default;

    // Checkpoints, and makes no other checkpoint from `ready` until one of the calls below.
    virtual void PrepareForSnapshot(Task ready) = 0;
    virtual void AbandonSnapshot() = 0;
    // `batch` replaces the records and removes the segments that they do not need.
    virtual void InstallSnapshot(const storage::Checkpoint& checkpoint,
                                 std::vector<StateRecord> records, storage::DiskBatch batch) = 0;
  };

  SnapshotReceiver(LoopContext& context, GroupId group, const StateMachine& machine, Host& host)
      : context_(context), group_(group), machine_(machine), host_(host) {}

  void Handle(const PeerMessage& message, const raft::Raft& raft);
  void Tick(const raft::Raft& raft);
  bool is_under_way() const { return transfer_.has_value(); }

 private:
  struct Transfer {
    MemberId source;
    uint64_t id = 0;
    storage::Checkpoint checkpoint;
    // Where the replica's log ended at the start. If that moves, the log has come through after
    // all.
    Index log_end;
    bool is_prepared = false;

    uint64_t step = 0;
    uint64_t attempt = 0;
    // Set while a pull is unanswered.
    std::optional<Instant> asked_at;
    // Since its source was last heard.
    int repeats = 0;

    std::vector<StateRecord> records;
    // Set once all the records have come.
    std::optional<std::vector<LiveIds>> live;
    Fifo<proto::Snapshot::Range> missing;
  };

  void Accept(const PeerMessage& message, const raft::Raft& raft);
  void TakeRecords(Transfer& transfer, const proto::Snapshot::Chunk& chunk);
  void TakeMessages(Transfer& transfer, const PeerMessage& message);
  void Continue(Transfer& transfer, size_t received_bytes);
  void Pull(Transfer& transfer);
  void RepeatPull(Transfer& transfer);
  void KeepAlive(const Transfer& transfer);
  void Install(Transfer& transfer);
  void Abandon(std::string_view reason);

  LoopContext& context_;
  const GroupId group_;
  const StateMachine& machine_;
  Host& host_;
  std::optional<Transfer> transfer_;
  Metronome keep_alives_{kRetryPeriod};
  // Lasts as long as the transfer.
  Lifetime lifetime_;
  Lifetime abandoning_;
};

}  // namespace quorate::cluster
