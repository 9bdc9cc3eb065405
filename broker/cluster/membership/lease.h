#pragma once

#include <cstdint>
#include <string>

#include "base/fifo.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/membership/catalog_host.h"
#include "broker/cluster/shard/loop_host.h"

namespace quorate::cluster {

// A member's side of its registration and its lease. It decides the node's Standing, and gives it
// to every loop.
class Lease {
 public:
  // `starts` is on disk, and higher than for any earlier process.
  Lease(const LoopHosts& hosts, CatalogHost& catalog, uint32_t starts);

  void Tick();
  void OnCatalogProgress();
  void HandleGrant(const proto::Grant& grant);
  void HandleSettled(Index index);

  void SetAlarm(Alarm alarm);
  void SetStopping();
  void SetDrained(bool drained);
  // Ends the incarnation, and asks for no other.
  void Resign();
  // Whether the catalog has recorded that.
  bool HasResigned() const;

  bool IsHeld() const { return context_.loop.Now() < standing_.lease_until; }

 private:
  void FollowRoster();
  void TakeGrants();
  void EndIncarnation(std::string reason);
  void Send(bool asks_for_lease);
  void Publish();

  const LoopHosts& hosts_;
  LoopContext& context_;
  CatalogHost& catalog_;
  Standing standing_;
  Standing published_;
  uint64_t registration_;
  Instant incarnated_at_;
  // Leases that wait for the catalog to be applied, oldest first.
  Fifo<proto::Grant> grants_;
  bool resigning_ = false;
  // The leader forgets a member's leases when it registers again or resigns. So it hears of neither
  // until every loop has stopped using them.
  int endings_under_way_ = 0;

  MemberId asked_;
  Instant asked_at_;
  Metronome renewals_{kRenewalPeriod};
  bool was_answered_ = false;
  Index reported_;
  bool is_paused_ = false;
};

}  // namespace quorate::cluster
