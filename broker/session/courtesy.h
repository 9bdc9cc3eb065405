#pragma once

#include <cstddef>

#include "base/time.h"
#include "broker/session/limits.h"

namespace quorate::cluster {
class Gateway;
}  // namespace quorate::cluster

namespace quorate::session {

// Keeps a flood from delaying quiet clients. Logs, streams and disks all serve in order, so a
// message waits for whatever others have sent before it. While any node has a quiet client, a
// session therefore sends only enough ahead to keep them busy.
class Courtesy {
 public:
  static constexpr size_t kPoliteBytes = size_t{384} << 10;
  // How long a session must have had little on its way, to count as quiet.
  static constexpr Duration kCalmPeriod{1000};

  // With this much unapplied, the session's input waits.
  size_t most_unapplied() const { return most_unapplied_; }

  // Call it at the end of each turn.
  void Update(const Usage& usage, cluster::Gateway& gateway);

 private:
  size_t most_unapplied_ = kPoliteBytes;
  Instant calm_at_;
};

}  // namespace quorate::session
