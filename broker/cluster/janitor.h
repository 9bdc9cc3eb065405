#pragma once

#include <vector>

#include "broker/cluster/context.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/group.h"
#include "broker/cluster/timing.h"
#include "broker/queue/batch.h"
#include "broker/queue/shard.h"

namespace quorate::cluster {

// What a shard's leader does unasked: it runs timers, ends incarnations, and finishes the declares
// and deletes that a crash cut short between the shard and the catalog.
//
// It acts only on facts that stay true once they are, so a stale view of either does no harm.
class Janitor {
 public:
  Janitor(Context& context, Gateway& gateway, queue::Shard& shard)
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

  Context& context_;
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

}  // namespace quorate::cluster
