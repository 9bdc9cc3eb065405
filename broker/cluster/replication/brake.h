#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "absl/container/btree_map.h"
#include "base/ids.h"
#include "base/time.h"

namespace quorate::cluster {

struct FollowerProgress {
  MemberId member;
  bool needs_snapshot = false;
  // Bytes of log that it has yet to get, after that snapshot.
  uint64_t lacking = 0;
  // Running counts of what it has got in either way. Zero while that way is not in use.
  uint64_t log_bytes = 0;
  uint64_t snapshot_bytes = 0;
};

// Slows a leader's senders while a replica is far behind, so that it catches up however fast they
// are. They then get half of what that replica takes in. One that takes in nothing slows nobody.
class Brake {
 public:
  // `retained_bytes` is how much log is kept for an absent replica.
  explicit Brake(uint64_t retained_bytes) : retained_bytes_(retained_bytes) {}

  // `followers` are those that answer. There are none unless this replica leads.
  void Tick(Instant now, std::span<const FollowerProgress> followers);

  // The replica that senders are waiting for, if any.
  MemberId straggler() const { return straggler_; }
  // Small batches may overdraw, so that acknowledgements and quiet clients pass a flood.
  bool Allows(uint64_t bytes) const;
  void Charge(uint64_t bytes);

 private:
  struct Known {
    FollowerProgress follower;
    Instant advanced_at;
    std::optional<Instant> far_since;
  };

  const uint64_t retained_bytes_;
  absl::btree_map<MemberId, Known> known_;
  MemberId straggler_;
  int64_t credit_ = 0;
  Instant ticked_at_;
};

}  // namespace quorate::cluster
