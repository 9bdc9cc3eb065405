#pragma once

#include <optional>

#include "broker/cluster/context.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/group.h"
#include "broker/queue/shard.h"

namespace quorate::cluster {

// Tells a shard, while this replica leads it, what its stamps do not: which spells were pauses in
// which no client could be served, and what wall clocks show.
class Timekeeper {
 public:
  Timekeeper(Context& context, const Gateway& gateway, const queue::Shard& shard)
      : context_(context), gateway_(gateway), shard_(shard) {}

  void Tick(Group& group);
  // A pause must be in the log before any entry that could take it for a client's silence.
  void BeforeProposal(Group& group);
  void OnLeadershipChanged() { has_paused_ = true; }

 private:
  void NoticeFreeze();
  void SetClock(Group& group);
  void RenewQueues(Group& group);

  Context& context_;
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
