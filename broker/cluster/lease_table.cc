#include "broker/cluster/lease_table.h"

#include <algorithm>

#include "broker/catalog/roster.h"
#include "broker/cluster/timing.h"

namespace quorate::cluster {

LeaseTable::LeaseTable(const proto::Roster& roster, Instant now) {
  for (const proto::Member& member : roster.members()) {
    holders_[catalog::IdOf(member)] = {.registration = member.registration(), .heard_at = now};
    if (!member.resigned()) Grant(catalog::IdOf(member), Index(), now);
  }
}

void LeaseTable::OnRenewal(MemberId member, const proto::Renewal& renewal, Instant now) {
  Holder& holder = holders_[member];
  if (renewal.registration() < holder.registration) return;
  if (renewal.registration() > holder.registration || renewal.resign()) holder.leases.clear();
  holder.registration = renewal.registration();
  holder.applied = std::max(holder.applied, Index(renewal.applied()));
  holder.heard_at = now;
}

void LeaseTable::Grant(MemberId member, Index commit, Instant now) {
  holders_[member].leases.push_back({now + kLease + kLeaseMargin, commit});
}

void LeaseTable::Expire(const proto::Roster& roster, Instant now) {
  absl::erase_if(holders_, [&](const auto& entry) {
    return catalog::FindMember(roster, entry.first) == nullptr;
  });
  for (auto& [member, holder] : holders_) {
    while (!holder.leases.empty() && holder.leases.front().expiry <= now) holder.leases.pop_front();
  }
}

void LeaseTable::ExcuseSilence(Instant now) {
  for (auto& [member, holder] : holders_) holder.heard_at = now;
}

bool LeaseTable::MayHoldLease(MemberId member) const {
  const auto found = holders_.find(member);
  return found != holders_.end() && !found->second.leases.empty();
}

bool LeaseTable::IsAbsent(MemberId member, Instant now) const {
  const auto found = holders_.find(member);
  return found != holders_.end() && now - found->second.heard_at > kAbsenceLimit;
}

Index LeaseTable::Settled(Index commit) const {
  for (const auto& [member, holder] : holders_) {
    if (holder.leases.empty()) continue;
    commit = std::min(commit, std::max(holder.applied, holder.leases.front().commit));
  }
  return commit;
}

}  // namespace quorate::cluster
