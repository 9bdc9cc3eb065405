#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "broker/cluster/context/loop_context.h"

namespace quorate::cluster {

// The newest leader that one loop has heard of, for each group.
class Leaders {
 public:
  // Returns whether the notice names a new one.
  bool Learn(MemberId from, const proto::LeaderNotice& notice, Instant now);
  // Whether a leader has said lately that it leads.
  bool IsLed(GroupId group, Instant now) const;
  // Zero if none is known.
  MemberId Of(const proto::Roster& roster, GroupId group) const;
  bool KnowsOfLaterTerm(GroupId group, Term term) const {
    const auto found = known_.find(group);
    return found != known_.end() && found->second.term > term;
  }

 private:
  struct Known {
    Term term;
    MemberId member;
    Instant heard_at;
  };

  absl::btree_map<GroupId, Known> known_;
};

// Gets one sender's batches into one group's log, in order, by keeping each until it is answered
// and sending it again whenever it may not have arrived. The group ignores the repeats.
class BatchSender {
 public:
  BatchSender(LoopContext& context, const Leaders& leaders, GroupId group)
      : context_(context), leaders_(leaders), group_(group) {}

  // For the next batch.
  proto::BatchOrigin NextOrigin() const;
  void Send(SharedBytes batch);
  // The oldest unanswered batch has been applied.
  void Answered();

  uint64_t first_unanswered() const { return first_unanswered_; }
  size_t unanswered() const { return batches_.size(); }

  void OnNewLeader() { ResendFrom(first_unanswered_); }
  void OnGap(const proto::LeaderNotice& notice);
  void Tick();

 private:
  void ResendFrom(uint64_t sequence);
  void Transmit();
  void Ask();
  PeerMessage Submission(uint64_t sequence) const;

  LoopContext& context_;
  const Leaders& leaders_;
  const GroupId group_;
  Fifo<SharedBytes> batches_;
  uint64_t first_unanswered_ = 1;
  // How many of them the leader has been sent.
  size_t sent_ = 0;
  size_t sent_bytes_ = 0;
  uint64_t attempt_ = 1;
  Instant last_progress_;
};

}  // namespace quorate::cluster
