#include "broker/session/courtesy.h"

#include "broker/cluster/client/gateway.h"

namespace quorate::session {

void Courtesy::Update(const Usage& usage, cluster::Gateway& gateway) {
  if (usage.unapplied == 0 && usage.pending_gets == 0) return;
  const Instant now = gateway.loop().Now();
  if (usage.unapplied >= kPoliteBytes / 8) calm_at_ = now + kCalmPeriod;
  if (now >= calm_at_) gateway.NoteQuietClient();
  most_unapplied_ = gateway.ShouldGiveWay() ? kPoliteBytes : kMaxUnappliedBytes;
}

}  // namespace quorate::session
