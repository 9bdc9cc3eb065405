#pragma once

#include <cstddef>
#include <cstdint>

#include "broker/cluster/context.h"
#include "broker/cluster/timing.h"

namespace quorate::cluster {

// Keeps one stream's feed from one shard flowing, with no event missed or repeated, whichever
// replica it comes from.
class Subscriber {
 public:
  Subscriber(Context& context, GroupId shard) : context_(context), shard_(shard) {}

  uint64_t next_event() const { return next_event_; }

  // Takes events from `source`, or from nobody if that is zero. Call it often while any are
  // expected.
  void Follow(MemberId source);
  // Returns whether `feed` holds the next events, and if so counts them as seen.
  bool Accept(const Message& feed);

 private:
  void Restart();
  void Send(bool end);

  Context& context_;
  const GroupId shard_;
  MemberId source_;
  uint64_t epoch_ = 0;
  uint64_t next_event_ = 1;
  size_t unacknowledged_cost_ = 0;
  Metronome polls_{kRetryPeriod};
};

}  // namespace quorate::cluster
