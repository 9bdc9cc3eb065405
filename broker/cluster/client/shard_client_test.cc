#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "broker/cluster/testing/test_cluster.h"

namespace quorate::cluster {
namespace {

// A consumer on "b" with a prefetch of 1, for which two of four messages are reserved.
class ShardClientTest : public ::testing::Test, public Consumer {
 protected:
  void SetUp() override {
    cluster_.Found();
    queue_ = cluster_.DeclareQueue("a", "jobs");
    // The shard learns the cluster's version meanwhile.
    cluster_.RunFor(Duration(2000));
    cluster_.Publish("a", queue_, {"1", "2", "3", "4"});
    id_ = gateway().AddConsumer(queue_, this);
    proto::ShardCommand command;
    command.mutable_consume()->set_queue(queue_.id.value());
    command.mutable_consume()->set_consumer(id_.value());
    command.mutable_consume()->mutable_limits()->set_prefetch(1);
    gateway().Call(queue_, command, nullptr);
    command.mutable_look_ahead()->set_consumer(id_.value());
    command.mutable_look_ahead()->set_count(2);
    gateway().Call(queue_, command, nullptr);
    ASSERT_TRUE(cluster_.RunUntil([&] { return reserved_.size() == 3; }));
    ASSERT_EQ(reserved_, (std::vector{false, true, true}));
  }

  void OnDelivery(const Delivery& delivery) override { reserved_.push_back(delivery.reserved); }
  void OnCancelled() override {}
  void OnHungry() override {}
  void OnLoanUsed(uint32_t /*lent*/, uint32_t /*used*/) override {}
  void OnRecall(proto::ShardEvent::Recall::Urgency /*urgency*/) override { ++recalls_; }

  Gateway& gateway() { return cluster_.gateway("b"); }

  std::vector<bool> reserved_;
  int recalls_ = 0;
  testing::TestCluster cluster_;
  QueueRef queue_;
  ConsumerId id_;
};

TEST_F(ShardClientTest, UnhurriedAcknowledgementWaitsForCompanyButNotForLong) {
  const Index before = cluster_.View("a", queue_.shard).applied;
  gateway().AcknowledgeSoon(queue_, id_, 1);
  cluster_.RunFor(Duration(9));
  EXPECT_EQ(cluster_.View("a", queue_.shard).applied, before);
  EXPECT_TRUE(cluster_.RunUntil([&] { return reserved_.size() == 4; }, Duration(10)));
}

TEST_F(ShardClientTest, LaterCommandTakesAnUnhurriedAcknowledgementAlong) {
  gateway().AcknowledgeSoon(queue_, id_, 1);
  proto::ShardCommand command;
  command.mutable_inspect_queue()->set_queue(queue_.id.value());
  std::optional<uint64_t> ready;
  gateway().Call(queue_, command,
                 [&](const proto::ShardReply& reply) { ready = reply.messages(); });
  EXPECT_TRUE(cluster_.RunUntil([&] { return ready.has_value(); }, Duration(9)));
  EXPECT_EQ(ready, 2);
}

TEST_F(ShardClientTest, EveryNodeGivesWayToAQuietClientUnlessItsOwnShardIsStuck) {
  const auto run_with_quiet_client = [&](Duration duration) {
    for (const Instant end = cluster_.now() + duration; cluster_.now() < end;) {
      cluster_.gateway("c").NoteQuietClient();
      cluster_.RunFor(Duration(10));
    }
  };
  EXPECT_FALSE(gateway().ShouldGiveWay());
  run_with_quiet_client(Duration(100));
  EXPECT_TRUE(gateway().ShouldGiveWay());

  cluster_.SetFilter([](const testing::Transit& transit) {
    return transit.message.envelope.has_submit() ? testing::Fate::kDrop : testing::Fate::kDeliver;
  });
  gateway().AcknowledgeSoon(queue_, id_, 1);
  run_with_quiet_client(Duration(1000));
  EXPECT_FALSE(gateway().ShouldGiveWay());
  EXPECT_TRUE(cluster_.gateway("a").ShouldGiveWay());

  cluster_.Heal();
  run_with_quiet_client(Duration(2000));
  EXPECT_TRUE(gateway().ShouldGiveWay());
  cluster_.RunFor(Duration(2500));
  EXPECT_FALSE(gateway().ShouldGiveWay());
}

TEST_F(ShardClientTest, PurgeIsAnsweredOnceTheNodeWithTheReserveHasEnded) {
  proto::ShardCommand command;
  command.mutable_purge_queue()->set_queue(queue_.id.value());
  std::optional<uint64_t> purged;
  cluster_.gateway("c").Call(queue_, command,
                             [&](const proto::ShardReply& reply) { purged = reply.messages(); });
  cluster_.RunFor(Duration(3000));
  EXPECT_EQ(recalls_, 1);
  EXPECT_FALSE(purged);
  cluster_.Kill("b");
  EXPECT_TRUE(cluster_.RunUntil([&] { return purged.has_value(); }));
  EXPECT_EQ(purged, 4);
}

}  // namespace
}  // namespace quorate::cluster
