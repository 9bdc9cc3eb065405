#include "broker/server/bounds.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "broker/server/test_rig.h"

namespace quorate::server::testing {
namespace {

using ::testing::HasSubstr;

class BoundsTest : public ::testing::Test, public Rig {
 protected:
  void DeliverMany(cluster::Consumer& consumer, uint64_t first, uint64_t count) {
    for (uint64_t number = first; number < first + count; ++number) {
      consumer.OnDelivery({.number = number, .cost = 0, .record = {.properties = kNoProperties}});
      if (number % 1000 != 0) continue;
      Elapse();
      wire.written.clear();
    }
  }

  // Fills the consumer's window, and says whether the broker reopened it.
  bool ReopensAfterDelivering(cluster::Consumer& consumer, uint64_t number) {
    gateway.commands.clear();
    consumer.OnDelivery({.number = number,
                         .cost = queue::kConsumerWindow,
                         .record = {.properties = kNoProperties}});
    return HasReopened();
  }

  bool HasReopened() {
    Elapse(Connection::kTick);
    return std::ranges::any_of(gateway.commands, &proto::ShardCommand::has_drained);
  }

  cluster::Consumer& NewestConsumer() { return *gateway.consumers.rbegin()->second; }

  void GetOneMessage() {
    Write(Frames(1, BasicGet{.queue = "a"}));
    NewestConsumer().OnDelivery({.number = 1, .record = {.properties = kNoProperties}});
    AnswerCalls();
    wire.written.clear();
    gateway.commands.clear();
  }
};

TEST_F(BoundsTest, ConsumerThatNeverAcknowledgesPausesAndItsNeighbourGoesOn) {
  Open();
  Subscribe();
  cluster::Consumer& hoarder = NewestConsumer();
  Subscribe();
  cluster::Consumer& neighbour = NewestConsumer();
  DeliverMany(hoarder, 1, kMaxUnacknowledged - 2);
  EXPECT_TRUE(ReopensAfterDelivering(hoarder, kMaxUnacknowledged - 1));

  EXPECT_FALSE(ReopensAfterDelivering(hoarder, kMaxUnacknowledged));
  EXPECT_TRUE(ReopensAfterDelivering(neighbour, 1));

  gateway.commands.clear();
  Write(Frames(1, BasicAck{.delivery_tag = 2, .multiple = true}));
  EXPECT_TRUE(HasReopened());
}

TEST_F(BoundsTest, ConsumersAndUnacknowledgedGetsShareOneBound) {
  Open();
  Subscribe();
  for (size_t held = 1; held < kMaxConsumers; ++held) GetOneMessage();
  Write(Frames(1, BasicAck{1}));
  GetOneMessage();
  ASSERT_FALSE(closed());

  Write(Frames(2, BasicConsume{.queue = "b"}));
  AnswerCalls();
  ASSERT_EQ(Received(), Ids{ConnectionClose::kId});
  EXPECT_EQ(Latest<ConnectionClose>().reply_code, 530);
  EXPECT_THAT(std::string(Latest<ConnectionClose>().reply_text), HasSubstr("maximum (100000)"));
}

TEST_F(BoundsTest, HandshakeThatTricklesIsCutOffOnTime) {
  Connect();
  const std::string greeting = Greeting(/*heartbeat=*/0);
  size_t sent = 0;
  for (; !closed(); ++sent) {
    Write(greeting.substr(sent, 1));
    Elapse(std::chrono::seconds(1));
  }
  EXPECT_LE(sent, 11);
}

}  // namespace
}  // namespace quorate::server::testing
