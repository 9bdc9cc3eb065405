#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/segment.h"
#include "broker/message/receipt.h"
#include "broker/queue/messages/id_set.h"
#include "broker/queue/messages/lane_cache.h"
#include "broker/queue/messages/receipt_series.h"
#include "broker/queue/messages/taken_message.h"
#include "broker/queue/model/change_tracker.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// A record as it arrives in a queue.
struct EncodedRecord {
  SharedBytes bytes;
  // Set if other queues of the shard get it too.
  SharedId shared;
};

// The messages of one priority of one queue: which are ready and in what order, and which are dead.
//
// A message is live from Append() until Release(). Whoever takes it must give it back or release
// it.
class Lane {
 public:
  Lane(LaneId id, ChangeTracker& tracker) : id_(id), tracker_(&tracker), cache_(1) {}

  LaneId id() const { return id_; }
  uint64_t head() const { return head_; }
  uint64_t tail() const { return tail_; }
  // The ready messages below the head, which go first.
  const absl::btree_map<uint64_t, TakenMessage>& returned() const { return returned_; }
  uint64_t ready() const { return tail_ - head_ + returned_.size(); }

  void Append(uint32_t body_size, WallTime deadline, EncodedRecord record);

  // The next ready message, of which there must be one. Null if the index is needed from head().
  const MessageMeta* Front() const {
    return returned_.empty() ? cache_.HeadMeta(head_) : &returned_.begin()->second.meta;
  }
  // When the next ready message expires, if ever. Nothing if the index is needed from head().
  std::optional<WallTime> FrontDeadline();
  // Front() must not be null.
  TakenMessage Take();
  // Moves the message at the head to returned(), unmarked, so that one behind it can be taken.
  // Returns false if the index is needed from head().
  bool StepOverHead();
  // Nothing unless it is in returned().
  std::optional<TakenMessage> TakeReturned(uint64_t id);

  // Makes it ready again, in its old place.
  void GiveBack(const TakenMessage& message);
  // Returns false if one of them was dead already.
  bool Release(IdRange ids);
  // Releases every ready message.
  void Purge();

  // For a stream, and for the destination of a move. It takes a message that is not ready, at or
  // above the tail.
  void CopyIn(const MessageMeta& meta, EncodedRecord record);
  // For a lane that has just been restored. It takes over the messages that `copy` was given.
  void Inherit(Lane copy);

  // A link is given that message, in that era of the shard.
  void IssueReceipt(uint64_t id, uint64_t era);
  message::Receipt ReceiptOf(uint64_t id) const { return {series_.Of(id), id, FirstLive()}; }

  LaneCache& cache() { return cache_; }
  const LaneCache& cache() const { return cache_; }
  LiveIds Live() const;
  // Adds what has appeared and died since the last call. No segment will span two pieces, of which
  // each ends once it has `piece_bytes`.
  void TakeSegmentChanges(size_t piece_bytes, SegmentChanges& changes);
  // Whether TakeSegmentChanges() has nothing to add, and the cache nothing to let go of.
  bool IsCold() const;

  void Save(proto::SavedLane& saved) const;
  void SaveReturned(uint64_t page, proto::SavedMessages& saved) const;
  // Takes every message below the head for dead, until Revive() says otherwise. Both return false
  // if what they are given cannot be true.
  bool Restore(const proto::SavedLane& saved);
  bool Revive(IdRange ids) { return dead_.Remove(ids); }

 private:
  uint64_t FirstLive() const { return std::max<uint64_t>(dead_.RunAround(1).end, 1); }
  void TouchReturned(uint64_t id);

  LaneId id_;
  ChangeTracker* tracker_;
  // The ids [head_, tail_) have never been taken, so a backlog costs no memory.
  uint64_t head_ = 1;
  uint64_t tail_ = 1;
  // These two let a publish to a backlog on disk go ahead without its index.
  uint64_t expiring_end_ = 0;
  std::optional<WallTime> head_deadline_;
  absl::btree_map<uint64_t, TakenMessage> returned_;
  IdSet dead_;
  // The part of `dead_` that is new since the last checkpoint and may be in a segment.
  IdSet released_;
  ReceiptSeries series_;
  LaneCache cache_;
};

}  // namespace quorate::queue
