#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "broker/catalog/catalog.h"
#include "broker/message/record.h"
#include "broker/queue/shard/shard.h"
#include "storage/checkpoint.h"
#include "storage/disk.h"

// The groups on a disk that no node runs on, with every entry of their logs applied.

namespace quorate::cluster {

// A disk whose writes finish before the call returns.
class OfflineDisk {
 public:
  virtual ~OfflineDisk() = default;

  virtual std::shared_ptr<const storage::DiskView> View() = 0;
  virtual absl::Status Write(storage::DiskBatch batch) = 0;
};

absl::Status LoadStoredCatalog(const storage::DiskView& view, catalog::Catalog& catalog);

// It holds the shard's state and its log in memory, and reads the backlog as it goes.
class StoredShard {
 public:
  // `is_leaving` is for a dead letter or a due message that has yet to reach other queues.
  using Visitor = absl::FunctionRef<absl::Status(const message::Record&, bool is_leaving)>;

  // NotFound if the disk has no copy of it.
  static absl::StatusOr<StoredShard> Load(const storage::DiskView& view, GroupId id);

  const queue::Shard& shard() const { return shard_; }
  // With the deleted ones whose outbox is left.
  std::vector<QueueId> QueuesWithMessages() const;
  // Reads every live message of the queue, each priority in order. DataLoss if one is missing. The
  // records of a stream have their places.
  absl::Status Visit(const storage::DiskView& view, QueueId queue, Visitor visit) const;

  // Replaces the log with a checkpoint.
  absl::Status Save(OfflineDisk& disk) &&;

 private:
  struct Lane {
    LiveIds live;
    // The ids from here on are only in the log.
    uint64_t stored_tail = 0;
    // Positions in `unsaved_.segments.added`.
    std::vector<size_t> unsaved;
  };

  StoredShard(GroupId id, queue::Shard shard) : id_(id), shard_(std::move(shard)) {}

  absl::Status Apply(const storage::DiskView& view, const raft::Entry& entry);
  absl::Status VisitLane(const storage::DiskView& view, const Lane& lane,
                         absl::FunctionRef<absl::Status(const StoredMessage&)> visit) const;
  absl::Status VisitStream(const storage::DiskView& view, const Lane& lane, uint64_t messages,
                           Visitor visit) const;

  GroupId id_;
  queue::Shard shard_;
  storage::Checkpoint checkpoint_;
  std::vector<LiveIds> stored_tails_;
  queue::ShardCheckpoint unsaved_;
  // Those of queues that have live messages.
  absl::btree_map<LaneId, Lane> lanes_;
};

// A forward mark names its source by the cluster's id too, so that after a recovery targets accept
// numbers that they have had. In a cut those are the same messages, and must not be accepted again.
void KeepForwardMarks(const storage::DiskView& view, GroupId shard, uint64_t old_cluster,
                      uint64_t new_cluster, storage::DiskBatch& batch);

}  // namespace quorate::cluster
