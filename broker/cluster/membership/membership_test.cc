#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "broker/catalog/topology/topology.h"
#include "broker/cluster/testing/test_cluster.h"

namespace quorate::cluster::testing {
namespace {

using std::chrono::seconds;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The members' names, sorted and joined: "abc".
std::string MembersOf(const ClusterStatus& status) {
  std::string names;
  for (const MemberStatus& member : status.members) names += member.name;
  std::ranges::sort(names);
  return names;
}

// The same for a group's voters. Empty if no leader answered, or if a voter that it reported has
// left the cluster since, and so has no name.
std::string VotersOf(const ClusterStatus& status, GroupId id) {
  const auto group = std::ranges::find(status.groups, id, &GroupStatus::id);
  if (group == status.groups.end() || group->leader.empty()) return "";
  std::string names;
  for (const ReplicaStatus& replica : group->replicas) {
    if (!replica.voter) continue;
    if (std::ranges::count(status.members, replica.member, &MemberStatus::name) == 0) return "";
    names += replica.member;
  }
  std::ranges::sort(names);
  return names;
}

// Runs for `duration`, and lists the sets of voters that the group goes through.
std::vector<std::string> WatchVoters(TestCluster& cluster, GroupId group, Duration duration) {
  // Answers are not awaited one by one, since a group without a leader would hold them up.
  const auto samples = std::make_shared<std::vector<std::string>>(duration / kTickPeriod);
  for (size_t i = 0; i < samples->size(); ++i) {
    cluster.node("a").Describe([samples, i, group](const ClusterStatus& status) {
      (*samples)[i] = VotersOf(status, group);
    });
    cluster.RunFor(kTickPeriod);
  }
  std::vector<std::string> history;
  for (const std::string& voters : *samples) {
    if (!voters.empty() && (history.empty() || history.back() != voters)) history.push_back(voters);
  }
  return history;
}

TEST(MembershipTest, FoundingWaitsForEveryPeer) {
  TestCluster cluster;
  cluster.Start("a");
  cluster.Start("b");
  cluster.RunFor(seconds(10));
  EXPECT_EQ(cluster.node("a").ClusterVersion(), 0);
  EXPECT_EQ(cluster.node("b").ClusterVersion(), 0);

  cluster.Start("c");

  ASSERT_TRUE(cluster.RunUntilSteady());
  EXPECT_EQ(MembersOf(cluster.Describe("c")), "abc");
  EXPECT_EQ(VotersOf(cluster.Describe("c"), kCatalogGroup), "abc");
}

TEST(MembershipTest, AFourthNodeJoinsAndTakesItsShareOfReplicas) {
  TestCluster cluster;
  cluster.Found();
  const ClusterStatus before = cluster.Describe("a");

  cluster.Start("d");
  ASSERT_TRUE(cluster.RunUntilSteady());

  const ClusterStatus after = cluster.Describe("a");
  EXPECT_EQ(MembersOf(after), "abcd");
  EXPECT_EQ(VotersOf(after, kCatalogGroup), "abcd");
  std::vector<std::string> teams;
  for (const GroupStatus& group : after.groups) {
    if (group.id != kCatalogGroup) teams.push_back(VotersOf(after, group.id));
  }
  std::ranges::sort(teams);
  EXPECT_THAT(teams, ElementsAre("abc", "abd", "acd", "bcd"));
  for (const GroupStatus& group : before.groups) {
    const std::string voters = VotersOf(after, group.id);
    if (!voters.ends_with('d')) continue;
    EXPECT_TRUE(
        cluster.RunUntil([&] { return cluster.Agree(voters.substr(0, 1), "d", group.id); }));
  }
}

TEST(MembershipTest, ALiveMemberLeavesOnlyAfterItsReplacementVotes) {
  TestCluster cluster;
  cluster.Found();
  cluster.Start("d");
  ASSERT_TRUE(cluster.RunUntilSteady());
  const ClusterStatus status = cluster.Describe("a");
  const auto without_d = std::ranges::find_if(
      status.groups, [&](const GroupStatus& group) { return VotersOf(status, group.id) == "abc"; });
  ASSERT_NE(without_d, status.groups.end());
  const GroupId shard = without_d->id;

  cluster.SetFilter([&](const Transit& transit) {
    const bool is_for_newcomer =
        transit.to == "d" && GroupId(transit.message.envelope.group()) == shard;
    return is_for_newcomer ? Fate::kDrop : Fate::kDeliver;
  });
  ASSERT_EQ(cluster.RemoveMember("a", "c"), absl::OkStatus());
  EXPECT_THAT(WatchVoters(cluster, shard, seconds(5)), ElementsAre("abc"));

  cluster.Heal();
  EXPECT_THAT(WatchVoters(cluster, shard, seconds(5)), ElementsAre("abc", "abcd", "abd"));
}

TEST(MembershipTest, AWipedNodesOldSelfLeavesBeforeItsNewSelfVotes) {
  TestCluster cluster;
  cluster.Found();
  const QueueRef queue = cluster.DeclareQueue("a", "orders");
  cluster.Publish("a", queue, Bodies(1, 3));

  cluster.Kill("c");
  cluster.Wipe("c");
  cluster.Start("c");

  EXPECT_THAT(WatchVoters(cluster, queue.shard, seconds(5)), ElementsAre("abc", "ab", "abc"));
  ASSERT_TRUE(cluster.RunUntilSteady());
  EXPECT_EQ(MembersOf(cluster.Describe("a")), "abc");
  EXPECT_TRUE(cluster.RunUntil([&] { return cluster.Agree("a", "c", queue.shard); }));
}

TEST(MembershipTest, AWipedFounderRejoinsInsteadOfFoundingAgain) {
  TestCluster cluster;
  cluster.Found();
  const QueueRef queue = cluster.DeclareQueue("a", "orders");
  cluster.Publish("a", queue, Bodies(1, 3));

  cluster.Kill("a");
  cluster.Wipe("a");
  cluster.Start("a");
  ASSERT_TRUE(cluster.RunUntilSteady());

  ASSERT_NE(cluster.gateway("a").topology().FindQueue("/", "orders"), nullptr);
  const Inbox& inbox = cluster.Consume("a", queue);
  cluster.RunFor(seconds(1));
  EXPECT_EQ(inbox.bodies, Bodies(1, 3));
}

TEST(MembershipTest, AReportFromALeaderThatHasBeenReplacedIsNotBelieved) {
  TestCluster cluster;
  cluster.Found();
  cluster.SetFilter([](const Transit& transit) {
    return transit.message.envelope.has_group_report() ? Fate::kHold : Fate::kDeliver;
  });
  std::optional<ClusterStatus> status;
  cluster.node("b").Describe([&](ClusterStatus described) { status = std::move(described); });
  cluster.RunFor(Duration(10));
  const Term term = cluster.View("b", kCatalogGroup).term;
  cluster.Kill("a");
  cluster.RunFor(Duration(400));
  ASSERT_GT(cluster.View("b", kCatalogGroup).term, term);
  ASSERT_FALSE(status);

  cluster.Heal();
  ASSERT_TRUE(cluster.RunUntil([&] { return status.has_value(); }));
  EXPECT_EQ(std::ranges::count(status->groups, "a", &GroupStatus::leader), 0);
  EXPECT_EQ(std::ranges::count(status->groups, "c", &GroupStatus::leader), 1);
}

TEST(MembershipTest, ARemovedNodeExitsOnceItsReplicasHaveMoved) {
  TestCluster cluster;
  cluster.Found();
  cluster.Start("d");
  ASSERT_TRUE(cluster.RunUntilSteady());

  ASSERT_EQ(cluster.RemoveMember("a", "c"), absl::OkStatus());
  ASSERT_TRUE(cluster.RunUntil([&] { return cluster.ExitStatus("c").has_value(); }));

  EXPECT_EQ(cluster.ExitStatus("c"), absl::OkStatus());
  const ClusterStatus status = cluster.Describe("a");
  for (const GroupStatus& group : status.groups) EXPECT_EQ(VotersOf(status, group.id), "abd");
  ASSERT_TRUE(cluster.RunUntilSteady());
  EXPECT_EQ(MembersOf(cluster.Describe("a")), "abd");
}

TEST(MembershipTest, ANodeThatWasRemovedWhileDownIsTurnedAway) {
  TestCluster cluster;
  cluster.Found();
  cluster.Kill("c");
  ASSERT_EQ(cluster.RemoveMember("a", "c"), absl::OkStatus());
  ASSERT_TRUE(cluster.RunUntilSteady());

  cluster.Start("c");
  ASSERT_TRUE(cluster.RunUntil([&] { return cluster.ExitStatus("c").has_value(); }));

  EXPECT_THAT(cluster.ExitStatus("c")->ToString(), HasSubstr("has been removed"));
  EXPECT_EQ(MembersOf(cluster.Describe("a")), "ab");
}

TEST(MembershipTest, ARemovalThatWouldCostAQuorumIsRefused) {
  TestCluster cluster;
  cluster.Found();
  cluster.Kill("c");
  cluster.RunFor(seconds(2));

  EXPECT_EQ(cluster.RemoveMember("a", "b").code(), absl::StatusCode::kFailedPrecondition);

  cluster.Start("c");
  ASSERT_TRUE(cluster.RunUntilSteady());
  EXPECT_EQ(MembersOf(cluster.Describe("a")), "abc");
  EXPECT_EQ(cluster.RemoveMember("a", "b"), absl::OkStatus());
}

TEST(MembershipTest, ANodeOnAnOldCopyOfItsDiskIsRefusedUntilItIsWiped) {
  TestCluster cluster;
  cluster.Found();
  const QueueRef queue = cluster.DeclareQueue("a", "orders");
  const TestCluster::DiskCopy old_disk = cluster.CopyDisk("c");
  cluster.Publish("a", queue, Bodies(1, 3));
  cluster.RunFor(seconds(1));

  cluster.Kill("c");
  cluster.RestoreDisk("c", old_disk);
  cluster.Start("c");
  ASSERT_TRUE(cluster.RunUntil(
      [&] { return cluster.ExitStatus("c").has_value() || cluster.gateway("c").serving(); }));
  ASSERT_TRUE(cluster.ExitStatus("c").has_value()) << "it serves";
  EXPECT_EQ(cluster.ExitStatus("c")->code(), absl::StatusCode::kAborted);

  // The verdict is on its disk, so it needs nobody to repeat it.
  cluster.Start("c");
  ASSERT_TRUE(cluster.ExitStatus("c").has_value());
  EXPECT_EQ(cluster.ExitStatus("c")->code(), absl::StatusCode::kAborted);

  cluster.Wipe("c");
  cluster.Start("c");
  ASSERT_TRUE(cluster.RunUntilSteady());
  EXPECT_TRUE(cluster.RunUntil([&] { return cluster.Agree("a", "c", queue.shard); }));
}

}  // namespace
}  // namespace quorate::cluster::testing
