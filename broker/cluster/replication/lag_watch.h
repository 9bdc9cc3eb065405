#pragma once

#include <cstdint>
#include <optional>

#include "base/fifo.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"
#include "raft/raft.h"

namespace quorate::cluster {

// Judges whether one replica keeps up with its group.
//
// No fixed lag suits both a busy cluster and a slow link. So a replica is far behind when it has
// lacked an entry for seconds, or lacks more bytes than it has taken in the last seconds. Only the
// leader knows the size of what it lacks, and tells it.
class LagWatch {
 public:
  LagWatch(LoopContext& context, GroupId group, const raft::Raft& raft)
      : context_(context), group_(group), raft_(raft) {}

  void OnApplied(Index index, uint64_t bytes);
  void HandleShortfall(uint64_t bytes);
  void Tick(bool is_taking_snapshot);

  // Both are false until it has caught up for the first time.
  bool keeps_up() const { return state_ == State::kKeepingUp; }
  bool has_fallen_behind() const { return state_ == State::kInDoubt || state_ == State::kFar; }

 private:
  enum class State : uint8_t {
    kStarting,
    kKeepingUp,
    kInDoubt,  // its node was out of touch, and may have missed any amount
    kFar,
  };
  struct Sample {
    Instant time;
    Index leader_commit;
    Index applied;
    uint64_t applied_bytes = 0;
  };

  bool IsFarBehind(Instant now) const;
  bool HasCaughtUp(Instant now) const;
  void TellFollowers();

  LoopContext& context_;
  const GroupId group_;
  const raft::Raft& raft_;
  State state_ = State::kStarting;

  Index applied_;
  uint64_t applied_bytes_ = 0;
  // Of the last few seconds, and one before them.
  Fifo<Sample> samples_;
  Metronome sampling_{kPingPeriod};

  uint64_t shortfall_ = 0;
  Instant shortfall_at_;
  // At most one is set, and neither while the node's lease has lapsed.
  std::optional<Instant> led_since_;
  std::optional<Instant> leaderless_since_;
};

}  // namespace quorate::cluster
