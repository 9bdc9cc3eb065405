#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/container/btree_map.h"
#include "base/lifetime.h"
#include "broker/cluster/client/loop_gateway.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/queue/messages/lane.h"
#include "broker/queue/shard/queue.h"
#include "broker/queue/shard/shard.h"

namespace quorate::cluster {

// Copies the live messages of a queue to the destination of its move, in the order of their ids,
// while the queue goes on. Those that die later are dropped when the queue arrives.
class BacklogCopier {
 public:
  // `on_progress` runs when it is worth calling Advance() again.
  BacklogCopier(LoopContext& context, LoopGateway& gateway, const queue::Shard& shard,
                QueueRef from, QueueRef to, Task on_progress)
      : context_(context),
        gateway_(gateway),
        shard_(shard),
        from_(from),
        to_(to),
        on_progress_(std::move(on_progress)) {}

  // Sends what it may, and returns whether it has sent all that there is. Unless it `hurries`, it
  // reads the disk no faster than snapshots do. The queue must exist, and the shard not be stalled.
  bool Advance(bool hurries);

  bool was_refused() const { return was_refused_; }
  uint64_t sent_bytes() const { return sent_bytes_; }

 private:
  // Returns false if the lane has nothing more.
  bool CopyFrom(const queue::Lane& lane, bool hurries);
  // The same for a stream, whose ids have gaps.
  bool CopyFromStream(const queue::Lane& lane, bool hurries);
  void ReadInTurn(LaneId lane, IdRange ids, bool hurries);
  void Read(LaneId lane, IdRange ids);
  void Send(uint32_t lane, std::span<const StoredMessage> messages);

  LoopContext& context_;
  LoopGateway& gateway_;
  const queue::Shard& shard_;
  const QueueRef from_;
  const QueueRef to_;
  Task on_progress_;
  const bool is_stream_ =
      shard_.FindQueue(from_.id) != nullptr && shard_.FindQueue(from_.id)->stream() != nullptr;
  // By lane, the lowest id that has not been dealt with.
  absl::btree_map<uint32_t, uint64_t> next_;
  // For the disk, or for its turn there.
  bool is_waiting_ = false;
  size_t unanswered_bytes_ = 0;
  uint64_t sent_bytes_ = 0;
  bool was_refused_ = false;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
