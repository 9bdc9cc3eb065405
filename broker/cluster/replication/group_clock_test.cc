#include "broker/cluster/replication/group_clock.h"

#include <gtest/gtest.h>

#include <chrono>

namespace quorate::cluster {
namespace {

using std::chrono::hours;
using std::chrono::minutes;
using std::chrono::seconds;

constexpr Term kOld{4};
constexpr Term kNew{5};
constexpr WallTime kStamp{hours(1000)};
constexpr WallTime kWall{hours(500'000)};
constexpr Instant kUptime{hours(3)};
constexpr Instant kJustBooted{seconds(20)};

// A replica that last heard kStamp from the leader of kOld, and whose process has started again.
GroupClock Restarted(const GroupClock::Machine& machine) {
  GroupClock before;
  before.Follow(kOld, kOld, kStamp, kUptime);
  GroupClock after;
  after.Restore(before.TakeChange({"first", kUptime, kWall}).value_or(proto::StoredClock()),
                machine);
  return after;
}

GroupClock Rebooted(Duration by_wall_clock) {
  return Restarted({"second", kJustBooted, kWall + by_wall_clock});
}

Duration GapAfterElection(GroupClock leader, const GroupClock& voter) {
  leader.OnVote(MemberId(2), voter.Read(kJustBooted), kJustBooted);
  leader.TakeOver(kNew, kOld, 3, kJustBooted);
  return leader.At(kJustBooted) - kStamp;
}

TEST(GroupClockTest, LoneNodeMeasuresARestartByItsBootClock) {
  const Instant now = kUptime + minutes(2);
  GroupClock clock = Restarted({"first", now, kWall + hours(24)});
  clock.TakeOver(kNew, kOld, 1, now);
  EXPECT_EQ(clock.At(now + seconds(1)), kStamp + minutes(2) + seconds(1));
}

TEST(GroupClockTest, LoneNodeMeasuresARebootByItsWallClock) {
  GroupClock clock = Rebooted(minutes(7));
  clock.TakeOver(kNew, kOld, 1, kJustBooted);
  EXPECT_EQ(clock.At(kJustBooted), kStamp + minutes(7));
}

TEST(GroupClockTest, GapIsTheSmallestOfAMajorityAndNeverNegative) {
  EXPECT_EQ(GapAfterElection(Rebooted(hours(24)), Rebooted(minutes(7))), minutes(7));
  EXPECT_EQ(GapAfterElection(Rebooted(minutes(7)), Rebooted(hours(24))), minutes(7));
  EXPECT_EQ(GapAfterElection(Rebooted(minutes(7)), Rebooted(-hours(24))), minutes(0));
}

TEST(GroupClockTest, VoterThatKeptRunningOverrulesAWallClock) {
  GroupClock voter;
  voter.Follow(kOld, kOld, kStamp + minutes(7), kJustBooted);
  EXPECT_EQ(GapAfterElection(Rebooted(hours(24)), voter), minutes(7));
  EXPECT_EQ(GapAfterElection(Rebooted(-hours(24)), voter), minutes(7));
}

TEST(GroupClockTest, ReadingFromAnotherLeaderIsNoWitness) {
  GroupClock voter;
  voter.Follow(kOld - 1, kOld - 1, kStamp + hours(24), kJustBooted);
  EXPECT_LE(GapAfterElection(Rebooted(hours(24)), voter), minutes(0));
}

TEST(GroupClockTest, FollowerKeepsTheTimeThatGoesWithItsLog) {
  GroupClock clock;
  clock.Follow(kOld, kOld, kStamp, kUptime);
  clock.Follow(kNew, kOld, kStamp + hours(1), kUptime);
  EXPECT_EQ(clock.At(kUptime), kStamp);
}

TEST(GroupClockTest, SecondRestartDoesNotMakeAWallClockTrustworthy) {
  const GroupClock::Machine machine{"second", kJustBooted, kWall};
  GroupClock again;
  again.Restore(Rebooted(hours(24)).TakeChange(machine).value_or(proto::StoredClock()), machine);
  EXPECT_EQ(GapAfterElection(again, Rebooted(minutes(7))), minutes(7));
}

}  // namespace
}  // namespace quorate::cluster
