#include "broker/cluster/membership/catalog_leader.h"

#include <gmock/gmock.h>

#include "broker/cluster/context/options.h"

namespace quorate::cluster {
namespace {

constexpr MemberId kMember(7);
constexpr Instant kStart{};
constexpr Instant kLapse = kStart + kLease + kLeaseMargin;

proto::Roster RosterOfOne(bool resigned) {
  proto::Roster roster;
  proto::Member& member = *roster.add_members();
  member.mutable_profile()->set_id(kMember.value());
  member.set_registration(2);
  member.set_resigned(resigned);
  return roster;
}

proto::Renewal RenewalAt(uint64_t applied, uint64_t registration = 2) {
  proto::Renewal renewal;
  renewal.set_registration(registration);
  renewal.set_applied(applied);
  return renewal;
}

TEST(LeaseTable, ANewLeaderWaitsOutTheLeasesOfItsPredecessor) {
  const proto::Roster roster = RosterOfOne(/*resigned=*/false);
  LeaseTable table(roster, kStart);
  table.Expire(roster, kLapse - Duration(1));
  EXPECT_EQ(table.Settled(Index(10)), Index());
  table.Expire(roster, kLapse);
  EXPECT_EQ(table.Settled(Index(10)), Index(10));
}

TEST(LeaseTable, AChangeSettlesOnceTheHolderHasAppliedIt) {
  LeaseTable table(RosterOfOne(/*resigned=*/false), kStart);
  table.OnRenewal(kMember, RenewalAt(8), kStart);
  EXPECT_EQ(table.Settled(Index(10)), Index(8));
}

TEST(LeaseTable, OnlyTheOldestLeaseBoundsWhatIsSettled) {
  const proto::Roster roster = RosterOfOne(/*resigned=*/true);
  LeaseTable table(roster, kStart);
  table.Grant(kMember, Index(3), kStart);
  table.Grant(kMember, Index(9), kStart + kRenewalPeriod);
  EXPECT_EQ(table.Settled(Index(10)), Index(3));
  table.Expire(roster, kLapse);
  EXPECT_EQ(table.Settled(Index(10)), Index(9));
}

TEST(LeaseTable, ARestartVoidsLeasesButALateResignationDoesNot) {
  LeaseTable table(RosterOfOne(/*resigned=*/false), kStart);
  proto::Renewal late = RenewalAt(0, /*registration=*/1);
  late.set_resign(true);
  table.OnRenewal(kMember, late, kStart);
  EXPECT_TRUE(table.MayHoldLease(kMember));
  table.OnRenewal(kMember, RenewalAt(0, /*registration=*/3), kStart);
  EXPECT_FALSE(table.MayHoldLease(kMember));
}

TEST(LeaseTable, SilenceCountsOnlyWhileTheLeaderListens) {
  LeaseTable table(RosterOfOne(/*resigned=*/false), kStart);
  const Instant later = kStart + kAbsenceLimit + Duration(1);
  EXPECT_TRUE(table.IsAbsent(kMember, later));
  table.ExcuseSilence(later);
  EXPECT_FALSE(table.IsAbsent(kMember, later));
}

}  // namespace
}  // namespace quorate::cluster
