#pragma once

#include <cstddef>

#include "base/fifo.h"
#include "base/time.h"

namespace quorate::session {

// Times what one session sends to the shards. If that was slow, the cluster has a queue in which
// everyone waits, so the session rests before its room goes to further messages.
class Backoff {
 public:
  struct Rest {
    size_t bytes = 0;
    Duration time{0};
  };

  bool is_timing() const { return timed_bytes_ > 0; }

  // Takes the session's bytes that are on their way now. The oldest are taken to arrive first.
  // Returns the rest that those which have arrived since the last call must take, if any.
  Rest Update(size_t unapplied, Instant now);

 private:
  struct Sent {
    size_t bytes = 0;
    Instant due;
  };

  Fifo<Sent> sent_;
  size_t timed_bytes_ = 0;
};

}  // namespace quorate::session
