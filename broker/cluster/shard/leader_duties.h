#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "base/fifo.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/replication/group.h"
#include "broker/queue/model/batch.h"
#include "broker/queue/shard/shard.h"

namespace quorate::cluster {

// Ends those that the roster has ended.
proto::ShardCommand EndIncarnationsCommand(const proto::Roster& roster);

// On a shard's leader, keeps each queue's configuration equal to what the catalog makes of its
// arguments and policies.
//
// It compares the two whenever either may have changed, and remembers nothing that matters. So a
// crash, or a declaration that races with a policy, needs no repair of its own.
class Configurer {
 public:
  Configurer(LoopContext& context, const Gateway& gateway, queue::Shard& shard)
      : context_(context), gateway_(gateway), shard_(shard) {}

  // Call it before each proposal from a client: whoever has been told that a policy is set then
  // finds it in force. It costs nothing unless policies have changed.
  void FollowPolicies(Group& group);
  void OnApplied(const Group& group);
  void Tick(Group& group);
  void OnLeadershipChanged();

 private:
  // Compares up to `count` from the front of `unchecked_`, and returns how many.
  size_t Check(Group& group, size_t count);

  LoopContext& context_;
  const Gateway& gateway_;
  queue::Shard& shard_;
  // The policies that every queue outside `unchecked_` has been compared with in this term, and the
  // cluster's version then.
  std::optional<std::pair<uint64_t, uint32_t>> policies_;
  Fifo<QueueId> unchecked_;
};

// What a shard's leader does unasked: it runs timers, ends incarnations, and finishes the declares
// and deletes that a crash cut short between the shard and the catalog.
//
// It acts only on facts that stay true once they are, so a stale view of either does no harm.
class ShardMaintenance {
 public:
  ShardMaintenance(LoopContext& context, Gateway& gateway, queue::Shard& shard)
      : context_(context), gateway_(gateway), shard_(shard) {}

  // Cheap enough to call after every run of entries.
  void OnApplied(Group& group);
  void Tick(Group& group);
  void OnLeadershipChanged();

 private:
  bool IsIdleLeader(const Group& group) const;
  void AddTimers(Group& group, queue::BatchBuilder& batch) const;
  void AddEndedIncarnations(queue::BatchBuilder& batch) const;
  void AddUpkeep(const Group& group, queue::BatchBuilder& batch);
  void Reconcile(GroupId id, queue::BatchBuilder& batch);
  void RemoveFromCatalog(QueueRef queue);
  void Propose(Group& group, queue::BatchBuilder& batch);

  LoopContext& context_;
  Gateway& gateway_;
  queue::Shard& shard_;
  // It proposes nothing further until this has been applied.
  Index proposed_;
  std::vector<QueueId> deleted_;
  Metronome upkeep_{Duration(1000)};
  Metronome verifying_{kVerifyPeriod};
  uint64_t reconciled_revision_ = 0;
  // Requests to the catalog, which vanish with the incarnation that made them.
  size_t removals_under_way_ = 0;
  Incarnation removing_as_;
  Lifetime removals_;
};

// Tells a shard, while this replica leads it, what its stamps do not: which spells were pauses in
// which no client could be served, and what wall clocks show.
class Timekeeper {
 public:
  Timekeeper(LoopContext& context, const Gateway& gateway, const queue::Shard& shard)
      : context_(context), gateway_(gateway), shard_(shard) {}

  void Tick(Group& group);
  // A pause must be in the log before any entry that could take it for a client's silence.
  void BeforeProposal(Group& group);
  void OnLeadershipChanged() { has_paused_ = true; }

 private:
  void NoticeFreeze();
  void SetClock(Group& group);
  void RenewQueues(Group& group);

  LoopContext& context_;
  const Gateway& gateway_;
  const queue::Shard& shard_;
  Instant ran_at_;
  Instant stamped_at_;
  bool has_paused_ = true;
  bool is_proposing_ = false;
  // As it was last proposed, and whether it has changed much since.
  Duration wall_offset_{};
  bool has_wall_moved_ = false;
};

}  // namespace quorate::cluster
