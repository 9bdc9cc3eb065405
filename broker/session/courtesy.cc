#include "broker/session/courtesy.h"

#include <utility>

#include "broker/cluster/client/gateway.h"

namespace quorate::session {

void Courtesy::Update(const Usage& usage, cluster::Gateway& gateway) {
  if (usage.unapplied == 0 && usage.pending_gets == 0) return;
  const Instant now = gateway.loop().Now();
  if (std::exchange(has_progressed_, false)) progressed_at_ = now;
  if (usage.unapplied >= kPoliteBytes / 8) calm_at_ = now + kCalmPeriod;
  if (now >= calm_at_) gateway.NoteQuietClient();
  const bool gives_way = gateway.HasQuietClients() && now - progressed_at_ < kLongestWait;
  most_unapplied_ = gives_way ? kPoliteBytes : kMaxUnappliedBytes;
}

}  // namespace quorate::session
