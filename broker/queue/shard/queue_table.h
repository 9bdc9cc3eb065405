#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/fifo.h"
#include "base/ids.h"
#include "base/segment.h"
#include "broker/queue/shard/queue.h"

namespace quorate::queue {

// The queues of a shard, with the lists that spare it from visiting those that are idle: which have
// changed, which have timers, and which have something in memory or not yet in a checkpoint.
class QueueTable {
 public:
  explicit QueueTable(ChangeTracker& tracker) : tracker_(tracker) {}

  // Not counting deleted queues that stay for their outbox.
  size_t size() const { return slots_.size() - lingering_; }
  Queue* Find(QueueId id) const;
  Queue* FindEvenIfDeleted(QueueId id) const;
  // By rising id, with the deleted.
  std::vector<const Queue*> All() const;
  // The same, in an order that differs between replicas.
  void Visit(absl::FunctionRef<void(const Queue&)> visit) const;

  Queue& Add(std::unique_ptr<Queue> queue);
  // Returns the one that had its id, which must have no consumers.
  std::unique_ptr<Queue> Replace(std::unique_ptr<Queue> queue);
  // Every record has been restored.
  void OnLoaded();
  // It must have no consumers. It stays, hidden, while it has dead letters to forward.
  void Delete(Queue& queue);
  // Removes a deleted queue if it has nothing more to forward.
  void RemoveIfDrained(Queue& queue);
  std::vector<QueueId> TakeDeleted() { return std::exchange(deleted_, {}); }

  // Notes that the queue is being changed, and must be advanced before the entry is finished. That
  // breaks its seal.
  void MarkChanged(const Queue& queue);
  // Find() and MarkChanged() in one.
  Queue* FindToChange(QueueId id);
  // The first that waits to be advanced, or null.
  Queue* NextChanged();
  // NextChanged() has been advanced.
  void OnAdvanced(Queue& queue);

  std::optional<WallTime> NextWakeup() const;
  // The queue whose timer is first, if that is due.
  Queue* FirstDue(WallTime now) const;

  void ProvideIndex(LaneId lane, const std::vector<MessageMeta>& index);
  std::vector<IndexWant> TakeIndexWants() { return std::exchange(index_wants_, {}); }
  std::vector<LiveIds> StoredTails() const;
  SegmentChanges TakeSegmentChanges();
  void OnCheckpointWritten();
  void TrimCache();
  UnstoredBytes Unstored() const;
  absl::flat_hash_map<QueueId, uint64_t> TakeWork() { return std::exchange(work_, {}); }

 private:
  struct Slot {
    std::unique_ptr<Queue> queue;
    // Its entry in `timers_`.
    WallTime timer = kNever;
    // Whether it is in `changed_`, and in `warm_`.
    bool changed = false;
    bool warm = false;
  };

  void MarkChanged(Slot& slot);
  void MarkWarm(Slot& slot);
  void SetTimer(Slot& slot, WallTime time);
  void NoteIndexWants(Queue& queue);
  void Evict(void (LaneCache::*evict)(uint64_t head, bool has_consumers));

  ChangeTracker& tracker_;
  absl::flat_hash_map<QueueId, Slot> slots_;
  size_t lingering_ = 0;
  absl::btree_set<std::pair<WallTime, QueueId>> timers_;
  // These two may name queues that are gone.
  Fifo<QueueId> changed_;
  std::vector<QueueId> warm_;

  std::vector<QueueId> deleted_;
  // The stored lanes of the queues that have gone since the last checkpoint.
  std::vector<LiveIds> removed_;
  std::vector<IndexWant> index_wants_;
  absl::flat_hash_map<QueueId, uint64_t> work_;
};

}  // namespace quorate::queue
