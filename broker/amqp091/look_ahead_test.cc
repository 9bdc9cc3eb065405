#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "broker/amqp091/testing/rig.h"
#include "broker/queue/model/shard_types.h"
#include "broker/session/pace.h"

namespace quorate::amqp091::testing {
namespace {

// The node's side of look-ahead. The test plays the shard.
class LookAheadTest : public ::testing::Test, public Rig {
 protected:
  using Recall = proto::ShardEvent::Recall;

  LookAheadTest() : Rig(/*memory_limit=*/64 * session::kMebibyte) { Open(); }

  // Leaves the client with nothing.
  void Work(uint16_t prefetch = 1, Duration job = Duration(0)) {
    Write(Frames(1, BasicQos{.prefetch_count = prefetch}));
    Received();
    Subscribe();
    for (uint32_t i = 0; i < session::Pace::kSmallestSample; ++i) {
      Deliver(++last_number_);
      Elapse(job);
      Acknowledge();
    }
    Received();
  }
  // Leaves it with delivery 17, and the node with those that follow.
  void WorkAndReserve(int count) {
    Work();
    Deliver(++last_number_);
    Received();
    Reserve(count);
  }
  void Reserve(int count) {
    for (; count > 0; --count) {
      consumer().OnDelivery({.number = ++last_number_,
                             .cost = 1,
                             .record = {.properties = kNoProperties, .body = "job"},
                             .reserved = true});
    }
  }
  void Acknowledge() { Write(Frames(1, BasicAck{.delivery_tag = ++last_tag_})); }
  void AnswerReturn(uint64_t from) {
    proto::ShardReply reply;
    reply.set_returned_from(from);
    for (auto& done : std::exchange(gateway.unanswered, {})) done(reply);
  }

  cluster::Consumer& consumer() { return *gateway.consumers.begin()->second; }
  bool HasAsked() const {
    return std::ranges::any_of(gateway.commands, &proto::ShardCommand::has_look_ahead);
  }
  bool HasReturned() const {
    return std::ranges::any_of(gateway.commands, &proto::ShardCommand::has_return_reserve);
  }

  const Ids one_delivery_{BasicDeliver::kId};
  uint64_t last_number_ = 0;
  uint64_t last_tag_ = 0;
};

TEST_F(LookAheadTest, AcknowledgementThatComesWithACloseBringsNothing) {
  WorkAndReserve(3);
  Write(Frames(1, BasicAck{.delivery_tag = ++last_tag_}, ChannelClose{}));
  EXPECT_EQ(Received(), Ids{});
  EXPECT_TRUE(HasReturned());
}

TEST_F(LookAheadTest, EachAcknowledgementBringsOneReservedMessageWithoutTheShard) {
  WorkAndReserve(3);
  EXPECT_TRUE(HasAsked());
  EXPECT_EQ(Received(), Ids{});
  for (int i = 0; i < 3; ++i) {
    Acknowledge();
    EXPECT_EQ(Received(), one_delivery_);
  }
  Acknowledge();
  EXPECT_EQ(Received(), Ids{});
  EXPECT_EQ(gateway.settled.back().first, 20);
  Reserve(2);
  EXPECT_EQ(Received(), one_delivery_);
}

TEST_F(LookAheadTest, AcknowledgementsWaitOnlyUntilHalfOfTheReserveIsUsed) {
  WorkAndReserve(8);
  for (int i = 0; i < 5; ++i) Acknowledge();
  EXPECT_EQ(gateway.unhurried, 4);
}

TEST_F(LookAheadTest, SlowClientAsksForNothing) {
  Work(/*prefetch=*/1, /*job=*/Duration(10));
  EXPECT_FALSE(HasAsked());
}

TEST_F(LookAheadTest, PipeliningClientAsksForNothing) {
  Work(/*prefetch=*/9);
  EXPECT_FALSE(HasAsked());
}

TEST_F(LookAheadTest, NodeThatIsShortOfMemoryAsksForNothing) {
  session::MemoryPool::Claim others(memory.delivering, [] {});
  others.Report({memory.delivering.size() / 4});
  Work();
  EXPECT_FALSE(HasAsked());
}

TEST_F(LookAheadTest, ConsumerThatFallsIdleGivesUpItsMemory) {
  Work();
  EXPECT_EQ(memory.delivering.used(), queue::kMostReservedCost);
  Elapse(Duration(600));
  EXPECT_TRUE(HasReturned());
  AnswerReturn(17);
  EXPECT_EQ(memory.delivering.used(), 0);
}

TEST_F(LookAheadTest, StuckClientLosesItsReserve) {
  WorkAndReserve(3);
  Elapse(Duration(400));
  EXPECT_FALSE(HasReturned());
  Elapse(Duration(200));
  EXPECT_TRUE(HasReturned());
  Acknowledge();
  AnswerReturn(18);
  EXPECT_EQ(Received(), Ids{});
}

TEST_F(LookAheadTest, StuckClientLosesItSoonerWhileAnotherIsIdle) {
  WorkAndReserve(3);
  consumer().OnRecall(Recall::UNLESS_HANDED_SOON);
  Acknowledge();
  EXPECT_EQ(Received(), one_delivery_);
  EXPECT_FALSE(HasReturned());
  Elapse(Duration(80));
  ASSERT_TRUE(HasReturned());
  EXPECT_EQ(gateway.commands.back().return_reserve().handed(), 18);
}

TEST_F(LookAheadTest, AfterARecallTheClientGetsOnlyWhatTheShardHasNotTakenBack) {
  WorkAndReserve(0);
  Acknowledge();
  consumer().OnRecall(Recall::AT_ONCE);
  Reserve(3);
  EXPECT_EQ(Received(), Ids{});
  AnswerReturn(19);
  EXPECT_EQ(Received(), one_delivery_);
  Acknowledge();
  EXPECT_EQ(gateway.settled.back().first, 18);
  EXPECT_EQ(Received(), Ids{});
}

TEST_F(LookAheadTest, RequeuedMessageIsNotOvertakenByTheReserve) {
  WorkAndReserve(3);
  Write(Frames(1, BasicNack{.delivery_tag = 17, .requeue = true}));
  EXPECT_TRUE(HasReturned());
  AnswerReturn(18);
  EXPECT_EQ(Received(), Ids{});
}

TEST_F(LookAheadTest, ReserveReturnsBeforeTheConsumerIsCancelled) {
  WorkAndReserve(3);
  gateway.commands.clear();
  Write(Frames(1, ChannelClose{}));
  ASSERT_EQ(gateway.commands.size(), 2);
  EXPECT_TRUE(gateway.commands[0].has_return_reserve());
  EXPECT_TRUE(gateway.commands[1].cancel().release());
  AnswerReturn(18);
  EXPECT_EQ(Received(), Ids{ChannelCloseOk::kId});
  EXPECT_EQ(memory.delivering.used(), 0);
}

TEST_F(LookAheadTest, NodeWithoutALeaseHandsOnNothing) {
  WorkAndReserve(0);
  Acknowledge();
  gateway.has_lease = false;
  Reserve(1);
  EXPECT_EQ(Received(), Ids{});
}

TEST_F(LookAheadTest, OrdinaryDeliveryDoesNotOvertakeWhatWasKeptWithoutALease) {
  Work(/*prefetch=*/2);
  gateway.has_lease = false;
  Reserve(1);
  gateway.has_lease = true;
  Deliver(++last_number_);
  EXPECT_EQ(Received(), (Ids{BasicDeliver::kId, BasicDeliver::kId}));
  Acknowledge();
  EXPECT_EQ(gateway.settled.back().first, 17);
}

}  // namespace
}  // namespace quorate::amqp091::testing
