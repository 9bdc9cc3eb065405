#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/fifo.h"
#include "broker/cluster/context.h"
#include "broker/cluster/state_machine.h"
#include "broker/cluster/timing.h"
#include "raft/raft.h"
#include "storage/checkpoint.h"

namespace quorate::cluster {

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

  SnapshotReceiver(Context& context, GroupId group, const StateMachine& machine, Host& host)
      : context_(context), group_(group), machine_(machine), host_(host) {}

  void Handle(const Message& message, const raft::Raft& raft);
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
    // Since the sender was last heard.
    int repeats = 0;

    std::vector<StateRecord> records;
    // Set once all the records have come.
    std::optional<std::vector<LiveIds>> live;
    Fifo<proto::Snapshot::Range> missing;
  };

  void Accept(const Message& message, const raft::Raft& raft);
  void TakeRecords(Transfer& transfer, const proto::Snapshot::Chunk& chunk);
  void TakeMessages(Transfer& transfer, const Message& message);
  void Continue(Transfer& transfer, size_t received_bytes);
  void Pull(Transfer& transfer);
  void RepeatPull(Transfer& transfer);
  void KeepAlive(const Transfer& transfer);
  void Install(Transfer& transfer);
  void Abandon(std::string_view reason);

  Context& context_;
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
