#include "broker/cluster/shard/feeder.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "broker/cluster/testing/test_cluster.h"

namespace quorate::cluster {
namespace {

// A backlog that is only on the disks.
class FeederTest : public ::testing::Test {
 protected:
  void SetUp() override {
    cluster_.Found();
    backlog_ = cluster_.DeclareQueue("a", "backlog");
    orders_ = cluster_.DeclareQueue("a", "orders");
    ASSERT_EQ(backlog_.shard, orders_.shard);
    cluster_.Publish("a", backlog_, bodies_);
    cluster_.RunFor(Duration(10'000));
  }

  void AskForMessages(ConsumerId consumer, uint32_t prefetch) {
    proto::ShardCommand command;
    command.mutable_consume()->set_queue(backlog_.id.value());
    command.mutable_consume()->set_consumer(consumer.value());
    command.mutable_consume()->mutable_limits()->set_prefetch(prefetch);
    cluster_.gateway("b").Call(backlog_, command, nullptr);
  }

  const std::vector<std::string> bodies_ = testing::Bodies(0, 48, 64 << 10);
  testing::TestCluster cluster_;
  QueueRef backlog_;
  QueueRef orders_;
};

class DeliveryCounter final : public Consumer {
 public:
  void OnDelivery(const Delivery& /*delivery*/) override { ++count; }
  void OnCancelled() override {}
  void OnHungry() override {}
  void OnLoanUsed(uint32_t /*lent*/, uint32_t /*used*/) override {}
  void OnRecall(proto::ShardEvent::Recall::Urgency /*urgency*/) override {}

  size_t count = 0;
};

TEST_F(FeederTest, ConfirmsDoNotWaitWhileABacklogIsRead) {
  DeliveryCounter consumer;
  const ConsumerId id = cluster_.gateway("b").AddConsumer(backlog_, &consumer);
  AskForMessages(id, 1);
  ASSERT_TRUE(cluster_.RunUntil([&] { return consumer.count == 1; }));

  cluster_.HoldReads("b");
  DeliveryCounter other;
  AskForMessages(cluster_.gateway("b").AddConsumer(backlog_, &other), 20);
  const Instant start = cluster_.now();
  for (int i = 0; i < 10; ++i) cluster_.Publish("b", orders_, {"order"});
  EXPECT_LT(cluster_.now() - start, Duration(100));
  EXPECT_EQ(other.count, 0);

  cluster_.ReleaseReads("b");
  EXPECT_TRUE(cluster_.RunUntil([&] { return other.count == 20; }));
  const testing::Inbox& inbox = cluster_.Consume("c", orders_);
  cluster_.RunFor(Duration(100));
  EXPECT_EQ(inbox.bodies.size(), 10);
}

TEST_F(FeederTest, SenderWhoseReadsHangComesToAHaltAndThenGoesOn) {
  struct Confirms final : Publisher {
    void OnApplied(uint64_t /*first_tag*/, uint32_t more, size_t /*bytes*/, bool refused) override {
      if (!refused) count += more;
    }
    uint64_t count = 0;
  } confirms;
  const Lifetime lifetime;
  DeliveryCounter consumer;
  AskForMessages(cluster_.gateway("b").AddConsumer(backlog_, &consumer), 1);
  ASSERT_TRUE(cluster_.RunUntil([&] { return consumer.count == 1; }));
  cluster_.HoldReads("b");
  DeliveryCounter other;
  AskForMessages(cluster_.gateway("b").AddConsumer(backlog_, &other), 20);

  uint64_t sent = 0;
  do {
    cluster_.gateway("b").Publish({&orders_, 1}, {.body = "order"},
                                  lifetime.Refer<Publisher>(confirms), ++sent);
  } while (sent <= Feeder::kMostPreviewed &&
           cluster_.RunUntil([&] { return confirms.count == sent; }, Duration(1000)));
  EXPECT_GT(sent, Feeder::kMostPreviewed / 2);
  EXPECT_LT(confirms.count, Feeder::kMostPreviewed);
  EXPECT_EQ(confirms.count, sent - 1);

  cluster_.ReleaseReads("b");
  EXPECT_TRUE(cluster_.RunUntil([&] { return confirms.count == sent && other.count == 20; }));
}

TEST_F(FeederTest, BacklogThatIsTakenInOrderIsReadAhead) {
  DeliveryCounter consumer;
  const ConsumerId id = cluster_.gateway("b").AddConsumer(backlog_, &consumer);
  AskForMessages(id, 1);
  const auto take_up_to = [&](size_t count) {
    while (cluster_.RunUntil([&, had = consumer.count] { return consumer.count > had; },
                             Duration(50)) &&
           consumer.count < count) {
      cluster_.gateway("b").Settle(backlog_, id, {consumer.count, consumer.count + 1},
                                   proto::ShardCommand::Settle::ACKNOWLEDGED);
    }
  };
  // Four fill a segment.
  take_up_to(6);
  ASSERT_EQ(consumer.count, 6);
  cluster_.HoldReads("b");
  cluster_.gateway("b").Settle(backlog_, id, {6, 7}, proto::ShardCommand::Settle::ACKNOWLEDGED);
  take_up_to(14);
  EXPECT_EQ(consumer.count, 14);
  cluster_.ReleaseReads("b");
}

}  // namespace
}  // namespace quorate::cluster
