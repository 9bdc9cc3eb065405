#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "broker/catalog/roster/roster.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/testing/test_cluster.h"

namespace quorate::cluster::testing {
namespace {

// It starts with a catalog from before the rebuild, which lists none of the successor's queues.
TEST(Succession, AFounderThatRestartsAtOnceKeepsTheQueues) {
  TestCluster cluster;
  cluster.Found();
  const QueueRef queue = cluster.DeclareQueue("a", "q");
  cluster.Publish("a", queue, Bodies(0, 5));
  // Only a queue whose maker has gone can be taken for a leftover.
  cluster.Restart("a");
  cluster.Start("d");
  cluster.Start("e");
  ASSERT_TRUE(cluster.RunUntilSteady());
  cluster.RunFor(std::chrono::seconds(5));

  const proto::Roster roster = cluster.gateway("a").roster();
  std::vector<std::string> holders;
  for (const uint64_t holder : catalog::FindPlacement(roster, queue.shard)->holders()) {
    holders.push_back(catalog::NameOf(roster, MemberId(holder)));
  }
  const std::string& founder = holders[0];
  cluster.Kill(holders[1]);
  cluster.Kill(holders[2]);
  cluster.RunFor(std::chrono::seconds(10));
  std::vector<GroupStatus> lost = cluster.Describe(founder).groups;
  std::erase_if(lost, [&](const GroupStatus& group) { return group.id != queue.shard; });
  cluster.node(founder).RebuildShards(lost, [](const absl::Status& /*answer*/) {});
  const GroupId successor(roster.placements().rbegin()->group() + 1);
  ASSERT_TRUE(cluster.RunUntil([&] { return cluster.View(founder, successor).leading; }));

  cluster.Isolate(founder);
  cluster.Restart(founder);
  cluster.RunFor(std::chrono::seconds(3));
  cluster.Heal();
  ASSERT_TRUE(cluster.RunUntil([&] { return cluster.gateway(founder).serving(); }));
  const Inbox& inbox = cluster.Consume(founder, {successor, queue.id});
  EXPECT_TRUE(cluster.RunUntil([&] { return inbox.bodies == Bodies(0, 5); }));
}

}  // namespace
}  // namespace quorate::cluster::testing
