#include "broker/cluster/membership/lease.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/membership/old_disk.h"

namespace quorate::cluster {

Lease::Lease(const LoopHosts& hosts, CatalogHost& catalog, uint32_t starts)
    : hosts_(hosts),
      context_(hosts.front()->context()),
      catalog_(catalog),
      registration_(uint64_t{starts} << 32) {}

void Lease::Tick() {
  const Instant now = context_.loop.Now();
  // A sole member can only have been frozen, and nobody has taken its place.
  if (standing_.incarnation && context_.roster().members_size() > 1 &&
      now - std::max(standing_.lease_until, incarnated_at_) > kIsolationLimit) {
    ++registration_;
    EndIncarnation("this node has lost contact with a majority of the cluster");
  }
  if (standing_.has_had_lease && !resigning_ && std::exchange(is_paused_, !IsHeld()) == IsHeld()) {
    Log(is_paused_ ? LogLevel::kWarning : LogLevel::kInfo,
        is_paused_ ? "clients are paused: this node has no lease" : "this node has a lease again");
  }
  while (!grants_.empty() && Instant(Duration(grants_.front().asked_at_ms())) + kLease < now) {
    grants_.pop_front();
  }
  const bool is_due =
      renewals_.Beats(now) || (!was_answered_ && now - asked_at_ >= 2 * kTickPeriod);
  if (is_due || catalog_.replica().raft().leader() != asked_) Send(/*asks_for_lease=*/true);
}

void Lease::OnCatalogProgress() {
  FollowRoster();
  TakeGrants();
  if (catalog_.applied_everywhere() > reported_) Send(/*asks_for_lease=*/false);
}

void Lease::HandleGrant(const proto::Grant& grant) {
  standing_.settled = std::max(standing_.settled, Index(grant.settled()));
  if (grant.registration() == registration_ && !resigning_) {
    was_answered_ = true;
    grants_.push_back(grant);
  }
  TakeGrants();
}

void Lease::HandleSettled(Index index) {
  standing_.settled = std::max(standing_.settled, index);
  Publish();
}

void Lease::SetAlarm(Alarm alarm) {
  standing_.alarm = std::move(alarm);
  Publish();
}

void Lease::SetStopping() {
  standing_.stopping = true;
  Publish();
}

void Lease::SetDrained(bool drained) {
  standing_.drained = drained;
  Publish();
}

void Lease::Resign() {
  resigning_ = true;
  EndIncarnation("this node is shutting down");
}

bool Lease::HasResigned() const {
  const proto::Member* member = catalog::FindMember(context_.roster(), context_.node.self);
  return member == nullptr || (member->resigned() && member->registration() == registration_);
}

void Lease::FollowRoster() {
  const proto::Member* member = catalog::FindMember(context_.roster(), context_.node.self);
  if (member != nullptr && member->registration() > registration_) {
    // It would never be registered, and may have forgotten votes and entries.
    Condemn(context_,
            "the data directory is older than the cluster remembers it, as after restoring a "
            "snapshot of its disk");
  }
  if (resigning_ || member == nullptr || member->registration() != registration_) return;
  if (member->incarnation() == 0) {
    ++registration_;
    EndIncarnation("the cluster has taken this node for dead");
  } else if (!standing_.incarnation) {
    standing_.incarnation = Incarnation(member->incarnation());
    incarnated_at_ = context_.loop.Now();
    Send(/*asks_for_lease=*/true);
  }
}

// The other loops get the catalog's entries before they get the lease, so this loop's count will
// do.
void Lease::TakeGrants() {
  for (; !grants_.empty() && Index(grants_.front().commit()) <= catalog_.replica().applied();
       grants_.pop_front()) {
    if (!standing_.incarnation) continue;
    const Instant until = Instant(Duration(grants_.front().asked_at_ms())) + kLease;
    standing_.lease_until = std::max(standing_.lease_until, until);
    standing_.has_had_lease = true;
  }
  Publish();
}

void Lease::EndIncarnation(std::string reason) {
  if (standing_.incarnation && !resigning_) LogWarning("closing all connections: ", reason);
  standing_.incarnation = Incarnation();
  standing_.end_reason = std::move(reason);
  standing_.lease_until = Instant();
  grants_.clear();
  Publish();
  ++endings_under_way_;
  OnEveryLoop(
      hosts_, [](LoopHost& /*host*/) {},
      [this] {
        --endings_under_way_;
        Send(/*asks_for_lease=*/true);
      });
}

void Lease::Send(bool asks_for_lease) {
  if (endings_under_way_ > 0) return;
  const MemberId leader = catalog_.replica().raft().leader();
  PeerMessage message;
  proto::Renewal& renewal = *message.envelope.mutable_renewal();
  *renewal.mutable_profile() = context_.node.Profile();
  renewal.set_registration(registration_);
  reported_ = catalog_.applied_everywhere();
  renewal.set_applied(reported_.value());
  renewal.set_resign(resigning_);
  if (asks_for_lease) {
    asked_ = leader;
    asked_at_ = context_.loop.Now();
    was_answered_ = false;
    renewal.set_asked_at_ms(asked_at_.time_since_epoch().count());
  }
  if (leader) context_.messenger.Send(leader, std::move(message));
}

void Lease::Publish() {
  if (standing_ == published_) return;
  published_ = standing_;
  OnEveryLoop(hosts_, [standing = standing_](LoopHost& host) { host.SetStanding(standing); });
}

}  // namespace quorate::cluster
