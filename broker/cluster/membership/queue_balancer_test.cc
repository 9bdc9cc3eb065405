#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "broker/catalog/roster/roster.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/testing/test_cluster.h"

namespace quorate::cluster::testing {
namespace {

class QueueBalancerTest : public ::testing::Test {
 protected:
  static constexpr int kQueues = 30;
  static constexpr Duration kPeriod{1000};

  void SetUp() override {
    cluster_.Found();
    for (int i = 0; i < kQueues; ++i) cluster_.DeclareQueue("a", std::to_string(i));
    cluster_.Start("d");
    cluster_.Start("e");
    ASSERT_TRUE(cluster_.RunUntilSteady());
  }

  QueueRef Find(int queue) {
    return cluster_.gateway("a").topology().FindQueue("/", std::to_string(queue))->ref;
  }

  // Gives each of these queues the same load for one period.
  void Load(const std::vector<int>& queues) {
    const Instant ends_at = cluster_.now() + kPeriod;
    for (const int queue : queues) cluster_.Publish("a", Find(queue), Bodies(sent_, kEach));
    sent_ += kEach;
    cluster_.RunFor(std::max(ends_at - cluster_.now(), Duration()));
  }

  // How many of them the busiest member has a replica of, in parts of the mean.
  double Imbalance(const std::vector<int>& queues) {
    std::map<uint64_t, int> replicas;
    for (const int queue : queues) {
      const proto::Roster& roster = cluster_.gateway("a").roster();
      for (const uint64_t member : catalog::FindPlacement(roster, Find(queue).shard)->targets()) {
        ++replicas[member];
      }
    }
    const int most = std::ranges::max_element(replicas, {}, [](const auto& each) {
                       return each.second;
                     })->second;
    return most * 5.0 / (3.0 * static_cast<double>(queues.size()));
  }

  std::vector<int> NeighboursOf(int first) {
    std::vector<int> queues;
    for (int i = 0; i < kQueues; ++i) {
      if (Find(i).shard == Find(first).shard) queues.push_back(i);
    }
    return queues;
  }

  static constexpr int kEach = 100;
  TestCluster cluster_{{.shards_per_member = 1, .load_period = kPeriod}};
  int sent_ = 0;
};

TEST_F(QueueBalancerTest, ALastingLoadIsSpreadAndNoMessageIsDisturbed) {
  const std::vector<int> busy = NeighboursOf(0);
  ASSERT_GT(Imbalance(busy), 1.6);
  for (int period = 0; period < 25; ++period) Load(busy);
  EXPECT_LE(Imbalance(busy), 1.3);
  for (const int queue : busy) {
    const Inbox& inbox = cluster_.Consume("e", Find(queue));
    ASSERT_TRUE(cluster_.RunUntil([&] { return std::ssize(inbox.bodies) >= sent_; }));
    EXPECT_EQ(inbox.bodies, Bodies(0, sent_));
  }
}

TEST_F(QueueBalancerTest, AMoveWaitsUntilTheDisksHaveRoom) {
  const QueueRef home = Find(0);
  const GroupId target(cluster_.gateway("a").roster().placements().rbegin()->group());
  const std::string holder = catalog::NameOf(
      cluster_.gateway("a").roster(),
      MemberId(catalog::FindPlacement(cluster_.gateway("a").roster(), target)->targets(1)));
  cluster_.Publish("a", home, Bodies(0, 100, 1000));
  cluster_.node(holder).SetDiskRoom(50'000);
  cluster_.RunFor(kPeriod);
  cluster_.gateway("a").ChangeTopology(catalog::WishCommand(home, target), nullptr);
  cluster_.RunFor(5 * kPeriod);
  EXPECT_EQ(Find(0), home);
  EXPECT_EQ(cluster_.gateway("a").topology().CountQueues(target), 0);
  cluster_.node(holder).SetDiskRoom(1'000'000);
  EXPECT_TRUE(cluster_.RunUntil([&] { return Find(0).shard == target; }));
}

TEST_F(QueueBalancerTest, AQueueLeavesOnlyOnceEveryNewReplicaHasIt) {
  const QueueRef home = Find(0);
  const proto::Roster roster = cluster_.gateway("a").roster();
  const proto::Placement& target = *roster.placements().rbegin();
  const std::string laggard = catalog::NameOf(roster, MemberId(target.targets(2)));
  cluster_.Publish("a", home, Bodies(0, 10));
  cluster_.SetFilter([&](const Transit& transit) {
    const proto::Envelope& envelope = transit.message.envelope;
    return transit.to == laggard && envelope.has_raft() && envelope.group() == target.group()
               ? Fate::kDrop
               : Fate::kDeliver;
  });
  cluster_.gateway("a").ChangeTopology(catalog::WishCommand(home, GroupId(target.group())),
                                       nullptr);
  cluster_.RunFor(3 * kPeriod);
  EXPECT_EQ(Find(0), home);
  cluster_.Heal();
  EXPECT_TRUE(cluster_.RunUntil([&] { return Find(0).shard == GroupId(target.group()); }));
}

TEST_F(QueueBalancerTest, ABurstMovesNothing) {
  const std::vector<int> busy = NeighboursOf(0);
  for (int period = 0; period < 3; ++period) Load(busy);
  cluster_.RunFor(20 * kPeriod);
  EXPECT_EQ(NeighboursOf(0), busy);
}

}  // namespace
}  // namespace quorate::cluster::testing
