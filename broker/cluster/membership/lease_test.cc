#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <utility>

#include "broker/catalog/topology/topology.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/testing/test_cluster.h"

namespace quorate::cluster::testing {
namespace {

using std::chrono::seconds;

class LeaseTest : public ::testing::Test {
 protected:
  void SetUp() override { cluster.Found(); }

  // Asks for a change to the topology, and does not wait.
  void BeginChange(const std::string& via) {
    proto::TopologyCommand command;
    command.mutable_put_vhost()->set_name("new");
    cluster.gateway(via).ChangeTopology(std::move(command),
                                        [this](const proto::TopologyResult& result) {
                                          EXPECT_TRUE(result.changed());
                                          is_answered = true;
                                        });
  }
  bool RunUntilAnswered(Duration limit = TestCluster::kPatience) {
    return cluster.RunUntil([&] { return is_answered; }, limit);
  }
  bool HasChange(const std::string& name) {
    return cluster.gateway(name).topology().HasVhost("new");
  }
  bool Serves(const std::string& name) { return cluster.gateway(name).serving(); }
  Incarnation IncarnationOf(const std::string& name) {
    return cluster.gateway(name).sender().incarnation;
  }

  // Until the network heals. Its renewals are still granted.
  void DelayCatalogEntriesToC() {
    cluster.SetFilter([](const Transit& transit) {
      const bool is_entry_for_c = transit.to == "c" && transit.traffic == raft::Traffic::kCatalog;
      return is_entry_for_c ? Fate::kHold : Fate::kDeliver;
    });
  }

  // Gives "c" a consumer that holds two messages.
  const Inbox& HoldMessagesOnC(QueueRef queue) {
    cluster.Publish("a", queue, Bodies(1, 2));
    const Inbox& inbox = cluster.Consume("c", queue);
    EXPECT_TRUE(cluster.RunUntil([&] { return inbox.bodies == Bodies(1, 2); }));
    return inbox;
  }

  bool is_answered = false;
  TestCluster cluster;
};

TEST_F(LeaseTest, ACutOffNodeServesUntilItsLeaseLapses) {
  cluster.Isolate("c");

  EXPECT_FALSE(cluster.RunUntil([&] { return !Serves("c"); }, kLease - (2 * kRenewalPeriod)));
  cluster.RunFor(2 * kRenewalPeriod);

  EXPECT_FALSE(Serves("c"));
  EXPECT_FALSE(cluster.node("c").ready());
  EXPECT_TRUE(Serves("a"));
  EXPECT_TRUE(Serves("b"));
}

TEST_F(LeaseTest, AChangeIsAnsweredAsSoonAsEveryHolderHasIt) {
  DelayCatalogEntriesToC();
  BeginChange("b");
  EXPECT_FALSE(RunUntilAnswered(kLease / 4));
  ASSERT_TRUE(HasChange("b"));
  ASSERT_FALSE(HasChange("c"));

  cluster.Heal();

  EXPECT_TRUE(RunUntilAnswered(kTickPeriod));
  EXPECT_TRUE(HasChange("c"));
}

TEST_F(LeaseTest, AChangeIsAnsweredOnlyAfterASilentHoldersLeaseHasLapsed) {
  cluster.Isolate("c");
  BeginChange("a");
  ASSERT_TRUE(cluster.RunUntil([&] { return HasChange("a") && HasChange("b"); }));
  ASSERT_TRUE(Serves("c"));

  ASSERT_TRUE(RunUntilAnswered(kLease + kRenewalPeriod));

  EXPECT_FALSE(HasChange("c"));
  EXPECT_FALSE(Serves("c"));
}

TEST_F(LeaseTest, ANewLeaderHonoursTheLeasesOfTheLastOne) {
  cluster.Isolate("a");
  BeginChange("b");
  ASSERT_TRUE(cluster.RunUntil([&] { return HasChange("b") && HasChange("c"); }));
  ASSERT_TRUE(Serves("a")) << "the election took so long that no lease is left to honour";

  ASSERT_TRUE(RunUntilAnswered());

  EXPECT_FALSE(HasChange("a"));
  EXPECT_FALSE(Serves("a"));
}

TEST_F(LeaseTest, ANodeThatMissesAChangeServesAgainOnlyOnceItHasIt) {
  DelayCatalogEntriesToC();
  BeginChange("a");
  ASSERT_TRUE(RunUntilAnswered());
  EXPECT_FALSE(cluster.RunUntil([&] { return Serves("c"); }, kLease));

  cluster.Heal();

  ASSERT_TRUE(cluster.RunUntil([&] { return Serves("c"); }));
  EXPECT_TRUE(HasChange("c"));
}

TEST_F(LeaseTest, ABrokenLinkToTheLeaderCostsNoLease) {
  cluster.SetFilter([](const Transit& transit) {
    return transit.from == "b" || transit.to == "b" ? Fate::kDeliver : Fate::kDrop;
  });

  EXPECT_FALSE(cluster.RunUntil([&] { return !Serves("a") || !Serves("c"); }, 3 * kLease));
}

TEST_F(LeaseTest, AnAbsentNodesMessagesAreRequeuedAfterTheAbsenceLimit) {
  const QueueRef queue = cluster.DeclareQueue("a", "orders");
  HoldMessagesOnC(queue);
  const Inbox& survivor = cluster.Consume("b", queue);

  cluster.Isolate("c");
  cluster.RunFor(kAbsenceLimit - (2 * kRenewalPeriod));
  EXPECT_TRUE(survivor.bodies.empty());
  cluster.RunFor(seconds(1));

  EXPECT_EQ(survivor.bodies, Bodies(1, 2));
  EXPECT_EQ(survivor.redelivered, 2);
}

TEST_F(LeaseTest, ACrashedNodesMessagesAreRequeuedWithoutThatWait) {
  const QueueRef queue = cluster.DeclareQueue("a", "orders");
  HoldMessagesOnC(queue);
  const Inbox& survivor = cluster.Consume("b", queue);

  cluster.Kill("c");
  cluster.RunFor(seconds(1));

  EXPECT_EQ(survivor.bodies, Bodies(1, 2));
  EXPECT_EQ(survivor.redelivered, 2);
}

TEST_F(LeaseTest, AShortOutageEndsNothing) {
  const QueueRef queue = cluster.DeclareQueue("a", "orders");
  const Inbox& inbox = HoldMessagesOnC(queue);
  const Incarnation before = IncarnationOf("c");

  cluster.Isolate("c");
  cluster.Publish("a", queue, Bodies(3, 1));
  cluster.RunFor(kAbsenceLimit - seconds(2));
  ASSERT_FALSE(Serves("c"));
  cluster.Heal();
  cluster.RunFor(kIsolationLimit);

  EXPECT_TRUE(Serves("c"));
  EXPECT_EQ(IncarnationOf("c"), before);
  EXPECT_EQ(inbox.bodies, Bodies(1, 3));
  EXPECT_EQ(inbox.redelivered, 0);
}

TEST_F(LeaseTest, ANodeThatStaysCutOffEndsItsOwnIncarnationAndReturnsAsAnother) {
  const Incarnation before = IncarnationOf("c");
  cluster.Isolate("c");
  ASSERT_TRUE(cluster.RunUntil([&] { return !Serves("c"); }));

  cluster.RunFor(kIsolationLimit - kTickPeriod);
  EXPECT_EQ(IncarnationOf("c"), before);
  cluster.RunFor(3 * kTickPeriod);
  EXPECT_EQ(IncarnationOf("c"), Incarnation());

  cluster.Heal();
  ASSERT_TRUE(cluster.RunUntil([&] { return Serves("c"); }));
  EXPECT_GT(IncarnationOf("c"), before);
}

}  // namespace
}  // namespace quorate::cluster::testing
