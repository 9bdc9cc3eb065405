#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/container/btree_map.h"
#include "base/lifetime.h"
#include "broker/cluster/client/loop_gateway.h"
#include "broker/cluster/replication/group.h"
#include "broker/cluster/shard/move_attempt.h"
#include "broker/queue/shard/shard.h"

namespace quorate::cluster {

// On a shard's leader, moves the queues that the catalog wishes elsewhere, one at a time, and ends
// every freeze that no attempt is at work on.
//
// The shard's log alone decides how a freeze ends: a queue that has departed arrives, and any other
// is thawed once an entry has unsealed it. So a new leader needs nothing from the last.
class Mover {
 public:
  Mover(LoopContext& context, LoopGateway& gateway, GroupId id, const queue::Shard& shard)
      : context_(context),
        gateway_(gateway),
        id_(id),
        shard_(shard),
        advance_(context.loop, [this] { Advance(); }) {}

  // Forgets what is under way, because the leader has changed or the shard has been replaced.
  void Restart();
  // Cheap enough to call after every run of entries.
  void OnApplied();
  void Handle(const proto::Envelope& envelope);
  void Tick();

 private:
  struct Ending {
    catalog::Move move;
    Index unsealed_at;
    bool is_decided = false;
  };
  struct Setback {
    int failures = 0;
    Instant retries_at;
  };

  void Advance();
  void EndFreeze(Group& group, QueueRef queue, const catalog::Move& move);
  void TakeNextWish();
  void NoteFailure(QueueRef queue, std::string_view why);
  void Change(proto::TopologyCommand::MoveQueue::Step step, QueueRef queue,
              const catalog::Move& move);

  LoopContext& context_;
  LoopGateway& gateway_;
  const GroupId id_;
  const queue::Shard& shard_;
  // Answers end with the incarnation that asked for them.
  Incarnation moving_as_;
  std::unique_ptr<MoveAttempt> attempt_;
  absl::btree_map<QueueRef, Ending> endings_;
  absl::btree_map<QueueRef, Setback> setbacks_;
  size_t changes_under_way_ = 0;
  Deferred advance_;
  // Lasts until the next restart.
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
