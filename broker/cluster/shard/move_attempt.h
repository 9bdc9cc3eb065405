#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/lifetime.h"
#include "broker/cluster/client/loop_gateway.h"
#include "broker/cluster/replication/group.h"
#include "broker/cluster/shard/backlog_copier.h"
#include "broker/queue/shard/shard.h"

namespace quorate::cluster {

inline constexpr std::string_view kTooMuchForParcel =
    "it has too many consumers, unacknowledged or requeued messages, or deduplication ids";

inline constexpr std::string_view kNoRoomForCopy = "a disk of the other shard has too little room";

// How much each of the shard's replicas can store before its disk is short.
uint64_t LeastDiskRoom(const LoopContext& context, GroupId shard);
inline bool HasRoom(const LoopContext& context, GroupId shard, uint64_t bytes) {
  return LeastDiskRoom(context, shard) >= bytes;
}

proto::ShardCommand HandoverCommand(proto::ShardCommand::Handover::Step step, QueueId queue);

// One leader's try at moving one queue, up to the moment that it departs. It may be destroyed at
// any point: the Mover ends whatever it has left.
class MoveAttempt {
 public:
  // `on_progress` runs when it is worth calling Advance() again.
  MoveAttempt(LoopContext& context, LoopGateway& gateway, const queue::Shard& shard, QueueRef queue,
              GroupId target, std::function<void()> on_progress);

  QueueRef queue() const { return queue_; }
  // Whether it is at work on that freeze. Once it is not, it never seals the queue for it.
  bool Owns(QueueRef queue, const catalog::Move& move) const;
  void HandleReleased(const proto::Released& released);
  void HandleReport(const proto::GroupReport& report);
  // Only on a leader that serves, and whose shard is not stalled.
  void Advance(Group& group);
  bool has_ended() const { return has_ended_; }
  // Empty if the queue has moved, or is gone.
  const std::string& failure() const { return failure_; }

 private:
  enum class Stage : uint8_t {
    kBeginning,
    kCopying,
    kFreezing,
    kSealing,
    kLeavingParcel,
    kWaiting
  };

  void Begin(QueueRef made);
  void Fail(std::string_view why);
  void Copy(const queue::Queue& queue);
  std::string_view FindObstacle(const queue::Queue& queue);
  void Freeze();
  bool IsReleased() const;
  void HandOver(Group& group, const queue::Queue& queue);
  void LeaveParcel(const queue::Queue& queue);
  void AskWhoHasParcel();
  bool HaveSendersSeenAll() const;
  void LetGo();

  LoopContext& context_;
  LoopGateway& gateway_;
  const queue::Shard& shard_;
  const QueueRef queue_;
  const std::function<void()> on_progress_;
  Stage stage_ = Stage::kBeginning;
  bool has_ended_ = false;
  std::string failure_;
  catalog::Move move_;
  std::optional<BacklogCopier> copier_;
  const uint64_t most_bytes_;
  uint64_t sent_bytes_seen_ = 0;
  // When something was last not in its way, and when it may next go on.
  Instant unhindered_at_;
  Instant resumes_at_;
  uint64_t outbox_front_ = 0;
  Instant outbox_moved_at_;

  // The rest is for one freeze.
  Instant deadline_;
  bool awaits_catalog_ = false;
  absl::btree_set<SenderId> released_;
  absl::btree_map<Incarnation, uint32_t> loops_;
  Index sealed_at_;
  // Names the questions about it. An entry of the destination's that is not before it.
  uint64_t parcel_inquiry_ = 0;
  uint64_t parcel_index_ = 0;
  bool is_parcel_everywhere_ = false;
  // For those with consumers, the number of the first event after the seal.
  absl::btree_map<SenderId, uint64_t> event_ends_;
  Lifetime freeze_;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
