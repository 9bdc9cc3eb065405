#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "base/segment.h"
#include "base/state_record.h"
#include "base/time.h"
#include "broker/queue/model/shard_types.h"
#include "proto/shard.pb.h"

namespace quorate::queue {

class Queue;

// The queues of one shard, with their consumers and what each sender has yet to be told.
//
// The same entries give the same events and the same Hash() on every replica, whenever each one
// checkpoints or reloads and whatever it has cached. It does no I/O and reads no clock. Not
// thread-safe; it belongs to its shard's loop.
class Shard {
 public:
  Shard();
  Shard(Shard&&) noexcept;
  Shard& operator=(Shard&&) noexcept;
  ~Shard();

  // Restores what the checkpoints so far have saved, given in any order. Every message that was
  // live at the last of them must be in a segment.
  static absl::StatusOr<Shard> Load(std::span<const StateRecord> records);

  // --- Applying entries.

  // Applies one batch (batch.h) at time `stamp`, or at the previous entry's if that is later. If
  // the result `needs` an index, the shard is stalled: call ProvideIndex() and Resume(). Meanwhile
  // anything may be called but Apply(), Checkpoint(), Hash() and AllLiveIds().
  ApplyResult Apply(Index index, WallTime stamp, SharedBytes batch);
  ApplyResult Resume();
  bool stalled() const;

  // Takes part of a lane's index, by rising id: the entries of one or more segments, starting with
  // the one that holds the id wanted. What is late, redundant or out of range is ignored.
  void ProvideIndex(LaneId lane, const std::vector<MessageMeta>& index);
  // Indexes that will probably be needed soon. Each is asked for once, until it is provided.
  std::vector<IndexWant> TakeIndexWants();

  // The latest stamp, and what to add to the shard's times before a user sees them.
  WallTime now() const;
  Duration wall_offset() const;
  // When a Tick would have work to do. It may lie in the past.
  std::optional<WallTime> NextWakeup() const;

  // --- Senders.

  // 1 for a sender that is unknown.
  uint64_t NextSequence(SenderId sender) const;
  bool HasEnded(Incarnation incarnation) const;
  std::vector<SenderId> Senders() const;
  // The number of the sender's oldest kept event, or of its next if none is kept.
  uint64_t FirstEvent(SenderId sender) const;
  // The events from number max(`from`, FirstEvent()) on, until the next Apply() or Resume().
  std::span<const proto::ShardEvent> Events(SenderId sender, uint64_t from) const;
  std::vector<SenderId> TakeSendersWithNewEvents();

  // Appends to `found` those of the deliveries [first, first + count) that are still held.
  void FindDeliveries(SenderId sender, ConsumerId consumer, uint64_t first, uint32_t count,
                      std::vector<HeldDelivery>& found) const;

  // --- Saving.

  // Returns what changed since the last call. Call OnCheckpointWritten() once it can be read back,
  // and before the next. The notes of what changed grow until then, even without a backlog.
  ShardCheckpoint Checkpoint(CheckpointScope scope = CheckpointScope::kEverything);
  // Lets go of the bodies that are now on disk: at once where a queue has no consumers, and
  // otherwise one checkpoint later.
  // Encodes that many pages of messages ahead of a checkpoint, which would otherwise take long.
  // Returns false if there is no need. Entries may be applied between the calls.
  bool PrepareCheckpoint(size_t most_pages);
  void OnCheckpointWritten();
  // Lets go of every body that is on disk, and of the indexes of queues without consumers.
  void TrimCache();
  UnstoredBytes Unstored() const;
  // How much more than their own size the entries since the last call may add to a checkpoint,
  // because each queue stores its own copy of a small message, or a reference to a large one.
  uint64_t TakeCopiedBytes();
  // How many have started or been cancelled since the last checkpoint. Each is a record in the
  // next.
  uint64_t unsaved_consumers() const;

  // Every lane that has ever had a message, in order. Of shared records, all count as live.
  std::vector<LiveIds> AllLiveIds() const;
  // The lanes as of the last Checkpoint() or Load(), in no order, with `tail` only.
  std::vector<LiveIds> StoredTails() const;

  // Of all replicated state, at a cost in proportion to what changed since the last Hash() or
  // Checkpoint(). Meaningless after a checkpoint of messages only.
  uint64_t Hash() const;
  const Verification& verification() const;
  // The highest SetVersion so far, or 0.
  uint32_t version() const;

  // --- Queues.

  size_t queue_count() const;
  QueueId next_queue_id() const;
  bool Contains(QueueId queue) const;
  // By rising id.
  std::vector<QueueOrigin> Queues() const;
  std::optional<QueueCounts> Counts(QueueId queue) const;
  // Those deleted since the last call, for any reason.
  std::vector<QueueId> TakeDeletedQueues();
  // Those made or configured since the last call.
  std::vector<QueueId> TakeConfiguredQueues();
  // Whether a ConfigureQueue command with `config` would change anything.
  bool WouldReconfigure(QueueId queue, const proto::QueueConfig& config) const;

  // Null if there is none. Valid until the next Apply() or Resume().
  const Queue* FindQueue(QueueId queue) const;

  // The streams that have grown since the last call, or have arrived from another shard.
  std::vector<QueueId> TakeGrownStreams();

  // --- Moving a queue to another shard, which must exist here. Not while it is stalled.

  // Whether it has few enough records for a parcel.
  bool FitsParcel(QueueId queue) const;
  proto::QueueParcel Pack(QueueId queue) const;
  // See ShardCommand::Repair.
  GroupId rebuilt_as() const;

  // --- Statistics.

  std::optional<QueueStats> Stats(QueueId queue) const;
  // In no particular order, and with the hidden queues of delayed exchanges.
  void VisitQueues(absl::FunctionRef<void(const QueueStats&)> visit) const;
  // The same for what each stores, with the deleted queues whose outbox is left.
  void VisitStoredBytes(absl::FunctionRef<void(QueueId, uint64_t bytes)> visit) const;
  // Nothing unless that queue is a registry.
  std::optional<RegistryStats> StatsOfRegistry(QueueId id) const;
  // Since the last call. Hidden queues do not count.
  ShardActivity TakeActivity();
  // What each queue has taken in since the last call: its bytes, and kWorkPerMessage for each.
  absl::flat_hash_map<QueueId, uint64_t> TakeWork();

  // --- Outboxes: dead letters and due messages, which the leader forwards.

  // By rising id. A deleted queue's outbox stays until it is empty.
  std::vector<QueueId> QueuesWithOutbox() const;
  // Those whose outbox has grown since the last call.
  std::vector<QueueId> TakeGrownOutboxes();
  // The oldest `limit` messages numbered `from` or higher.
  std::vector<OutboxMessage> ReadOutbox(QueueId queue, uint64_t from, size_t limit) const;
  // For a delayed exchange's queue, the ids in lane 0 of the next `limit` messages that are due,
  // from that number of its outbox on, whether or not they have entered that yet.
  std::vector<uint64_t> DueIds(QueueId queue, uint64_t from, size_t limit) const;

  // By rising id, those that keep letters for want of a route.
  std::vector<QueueId> Keepers() const;
  // Those that have kept more, or been configured while they keep some, since the last call.
  std::vector<QueueId> TakeChangedKeepers();
  IdRange KeptIds(QueueId queue) const;
  // Those of `ids` that it keeps. They have no numbers.
  std::vector<OutboxMessage> ReadKept(QueueId queue, IdRange ids) const;
  // Null if neither the queue nor its outbox exists. Valid until the next Apply() or Resume().
  const proto::QueueConfig* Config(QueueId queue) const;

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace quorate::queue
