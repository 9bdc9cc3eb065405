#pragma once

#include <optional>

#include "absl/container/btree_map.h"
#include "broker/cluster/context/loop_context.h"

namespace quorate::cluster {

// Compares the members' wall clocks. It gives this node the others' time while its own is wrong,
// and names those that are. It runs on the first loop.
class ClockWatch {
 public:
  explicit ClockWatch(LoopContext& context) : context_(context) {}

  void HandlePing(const PeerMessage& message);
  void Tick();

  // How far that member's clock is ahead of the others'. Zero unless it is clearly wrong.
  Duration ErrorOf(MemberId member) const;

 private:
  struct Clock {
    // From this node's monotonic clock, which cannot jump.
    Duration offset{};
    Instant heard_at;
    std::optional<Instant> differs_since;
    Duration error{};
  };

  void Judge(MemberId member, Clock& clock, Duration error, Instant now);

  LoopContext& context_;
  absl::btree_map<MemberId, Clock> clocks_;
};

}  // namespace quorate::cluster
