#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/replication/state_machine.h"
#include "raft/raft.h"

namespace quorate::cluster {

// The replicas of a group hash their state at the same entries, and tell each other. This finds
// out whether this replica is the odd one. The leader's hash counts for no more than another's.
class HashJury {
 public:
  HashJury(LoopContext& context, GroupId group) : context_(context), group_(group) {}

  void Handle(const PeerMessage& message);
  void Tick(StateHash own, const raft::Raft& raft);

  // Whether its state differs from its leader's, whichever of the two is right.
  bool differs_from_leader() const { return differs_from_leader_; }
  // Whether a majority of the voters agree on another state.
  bool is_outvoted() const { return is_outvoted_; }

 private:
  void Tell(const raft::Configuration& configuration);

  LoopContext& context_;
  const GroupId group_;
  StateHash own_;
  absl::btree_map<MemberId, StateHash> others_;
  Metronome reminders_{kVerifyPeriod};
  bool differs_from_leader_ = false;
  bool is_outvoted_ = false;
};

}  // namespace quorate::cluster
