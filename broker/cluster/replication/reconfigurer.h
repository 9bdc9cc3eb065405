#pragma once

#include <optional>

#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"
#include "raft/raft.h"

namespace quorate::cluster {

// Brings a group's Raft configuration and its leadership to where the roster places them, one safe
// step at a time. Use it only while the replica leads.
class Reconfigurer {
 public:
  Reconfigurer(LoopContext& context, GroupId group, raft::Raft& raft)
      : context_(context), group_(group), raft_(raft) {}

  void Tick();

  // Starts a transfer unless one is under way. Returns false if no voter could take over.
  bool HandOver();

 private:
  raft::Configuration NextConfiguration(const proto::Placement& placement) const;
  std::optional<MemberId> VoterToRemove(const proto::Placement& placement) const;
  bool CanSpare(MemberId voter) const;
  // Whether it lost its disk, or is being removed while it is down.
  bool IsGone(MemberId member) const;
  void ReportPlaced(const proto::Placement& placement);
  bool IsActive(MemberId member) const;
  // Whether it is active and has the log up to `index`.
  bool Has(MemberId member, Index index) const;
  bool IsCaughtUp(MemberId member) const { return Has(member, recent_commit_); }
  bool CanLead(MemberId member) const;

  LoopContext& context_;
  const GroupId group_;
  raft::Raft& raft_;
  Metronome steps_{kPingPeriod};
  // The commit index one step ago. A replica that has that much is keeping up.
  Index recent_commit_;
  // The last change that this replica proposed.
  Index proposed_;
  Instant next_transfer_;
};

}  // namespace quorate::cluster
