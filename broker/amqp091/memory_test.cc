#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <string>

#include "broker/amqp091/testing/rig.h"
#include "broker/session/memory_account.h"

namespace quorate::amqp091::testing {
namespace {

// The rig's client, beside others that the test plays with claims of its own.
class MemoryTest : public ::testing::Test, public Rig {
 protected:
  using Answer = session::MemoryPool::Answer;

  static constexpr size_t kLarge = 8 * session::kMebibyte;
  static constexpr Duration kSecond = std::chrono::seconds(1);

  MemoryTest() : Rig(/*memory_limit=*/64 * session::kMebibyte) { Open(); }

  void DeliverLarge(uint64_t number, size_t cost = kLarge) {
    gateway.consumers.begin()->second->OnDelivery(
        {.number = number, .cost = cost, .record = {.properties = kNoProperties, .body = body}});
    Elapse();
  }
  bool HasReopened() const {
    return std::ranges::any_of(gateway.commands, &proto::ShardCommand::has_drained);
  }

  const std::string body = std::string(kLarge, 'x');
  const std::string frames = PublishFrames("a", body);
  const std::string start = frames.substr(0, 1000);
  session::MemoryPool::Claim publisher{memory.publishing, [] {}};
  session::MemoryPool::Claim reader{memory.delivering, [] {}};
};

TEST_F(MemoryTest, LargeBodyIsNotReadUntilThereIsRoomForAllOfIt) {
  publisher.Report({kLarge, kLarge});
  Write(PublishFrames("a", "small"));
  EXPECT_TRUE(wire.reading);
  Write(start);
  Elapse(std::chrono::minutes(5));
  EXPECT_FALSE(wire.reading);

  publisher.Report({});
  Elapse();
  Write(frames.substr(start.size()));
  EXPECT_EQ(gateway.published.size(), 2);
  gateway.Apply(1);
  Elapse();
  EXPECT_EQ(memory.publishing.used(), 0);
}

TEST_F(MemoryTest, LargeMessageGoesToOneShardAtATimeAndIsConfirmedAfterTheLast) {
  const fields::FieldValue other = fields::FieldValue::String("b");
  const fields::Table headers = fields::Table().Set("CC", fields::FieldValue::Array({&other, 1}));
  Write(Frames(1, ConfirmSelect{.no_wait = true}));
  Write(PublishFrames("a", body, {.headers = headers.view()}) + PublishFrames("a", "next"));
  ASSERT_EQ(gateway.published.size(), 1);
  gateway.Apply(0);
  EXPECT_EQ(Received(), Ids{});
  ASSERT_EQ(gateway.published.size(), 2);
  gateway.Apply(1);
  EXPECT_EQ(Received(), Ids{BasicAck::kId});
  ASSERT_EQ(gateway.published.size(), 3);
  EXPECT_EQ(gateway.published.back().tag, 2);
}

TEST_F(MemoryTest, LargeMessageThatADiskAlarmOvertakesWaitsForItsEnd) {
  Write(start);
  gateway.shortage = cluster::DiskShortage::kBelowLimit;
  Write(frames.substr(start.size()));
  Elapse(std::chrono::minutes(5));
  EXPECT_EQ(gateway.published.size(), 0);
  gateway.shortage = cluster::DiskShortage::kNone;
  Elapse(kSecond);
  EXPECT_EQ(gateway.published.size(), 1);
  EXPECT_EQ(Received(), Ids{});
}

TEST_F(MemoryTest, NearlyFullDiskDropsALargeMessageOnlyOnceItsClientHasGone) {
  Write(start);
  gateway.shortage = cluster::DiskShortage::kSevere;
  Write(frames.substr(start.size()) + Frames(0, ConnectionClose{}));
  Elapse(std::chrono::minutes(5));
  EXPECT_EQ(Received(), Ids{});
  wire.observer->OnDisconnected();
  Elapse(kSecond);
  EXPECT_EQ(connections.connection_count(), 0);
  EXPECT_EQ(gateway.published.size(), 0);
  EXPECT_EQ(memory.publishing.used() + memory.sending.used(), 0);
}

TEST_F(MemoryTest, SlowMessageKeepsItsRoomForAWhileUnlessAFailureHeldItUp) {
  for (const Duration delay : {Duration(10), Duration(150), Duration(500), kSecond}) {
    SCOPED_TRACE(delay.count());
    Write(frames);
    Elapse(delay);
    gateway.Apply(gateway.published.size() - 1);
    Elapse();
    EXPECT_EQ(memory.sending.used() > 0, delay > Duration(10) && delay < kSecond);
    EXPECT_EQ(memory.publishing.used(), 0);
    Elapse(kSecond);
    EXPECT_EQ(memory.sending.used(), 0);
  }
}

TEST_F(MemoryTest, SmallMessagesGoOnWhileALargeOneRests) {
  Write(frames);
  Elapse(Duration(300));
  gateway.Apply(0);
  Elapse();
  ASSERT_GT(memory.sending.used(), 0);
  Write(PublishFrames("a", "small"));
  EXPECT_EQ(gateway.published.size(), 2);
  EXPECT_TRUE(wire.reading);
}

TEST_F(MemoryTest, WhatASilentShardHasBeenSentKeepsOthersOutOnlyBriefly) {
  Write(frames);
  session::MemoryPool::Claim other(memory.sending, [] {});
  EXPECT_EQ(other.Ask({kLarge}), Answer::kWait);
  Elapse(4 * kSecond);
  EXPECT_EQ(other.Ask({kLarge}), Answer::kGranted);
}

TEST_F(MemoryTest, AnswersFromAnotherShardDoNotHideASilentOne) {
  Write(PublishFrames("a", body.substr(0, session::kMebibyte)));
  session::MemoryPool::Claim other(memory.sending, [] {});
  EXPECT_EQ(other.Ask({kLarge}), Answer::kWait);
  for (size_t i = 1; i <= 5; ++i) {
    Write(PublishFrames("b", "small"));
    gateway.Apply(i);
    Elapse(kSecond);
  }
  EXPECT_EQ(other.Ask({kLarge}), Answer::kGranted);
}

TEST_F(MemoryTest, GetWithoutRoomGivesItsMessageBackAndAsksAgain) {
  session::MemoryPool::Claim borrower(memory.delivering, [] {});
  reader.Report({memory.delivering.size()});
  ASSERT_EQ(borrower.Ask({kLarge}), Answer::kGranted);
  Write(Frames(1, BasicGet{.queue = "a"}));
  DeliverLarge(1);
  AnswerCalls();
  EXPECT_EQ(Received(), Ids{});
  ASSERT_EQ(gateway.settled.size(), 1);
  EXPECT_EQ(gateway.settled.front().second, proto::ShardCommand::Settle::PEEKED);

  reader.Report({});
  borrower.Report({});
  Elapse();
  DeliverLarge(1);
  AnswerCalls();
  EXPECT_EQ(Received(), Ids{BasicGetOk::kId});
}

TEST_F(MemoryTest, OnlyAConnectionWithManyChannelsIsRefusedMoreOnAFullNode) {
  memory.object_bytes += memory.most_object_bytes;
  uint16_t number = 3;
  for (; number < 100; ++number) {
    Write(Frames(number, ChannelOpen{}));
    if (Received() != Ids{ChannelOpenOk::kId}) break;
  }
  EXPECT_GT(number, 40);
  EXPECT_THAT(std::string(Latest<ConnectionClose>().reply_text),
              ::testing::HasSubstr("a sixteenth of --memory-limit"));
}

TEST_F(MemoryTest, ManyConsumersEndInStepsInEachShardAndFailOnlyWhatTheClientSaw) {
  constexpr size_t kStep = session::Teardown::kMostAtOnce;
  Subscribe();
  Deliver(1);
  for (size_t i = 1; i <= 2 * kStep; ++i) {
    Write(Frames(1, BasicConsume{.queue = i < 2 * kStep ? "a" : "b", .no_wait = true}));
    AnswerCalls();
  }
  Received();
  gateway.commands.clear();
  const auto cancels = [&] {
    return std::ranges::count_if(gateway.commands, &proto::ShardCommand::has_cancel);
  };
  Write(Frames(0, ConnectionClose{}));
  ASSERT_EQ(cancels(), kStep + 1);
  EXPECT_EQ(gateway.commands[0].settle().outcome(), proto::ShardCommand::Settle::PEEKED);
  EXPECT_EQ(gateway.commands[0].settle().ranges(0), 2);
  EXPECT_EQ(gateway.commands[2].settle().ranges(0), 1);

  // The shard of "b" is silent.
  auto silent = std::move(gateway.unanswered.back());
  gateway.unanswered.pop_back();
  AnswerCalls();
  EXPECT_EQ(cancels(), (2 * kStep) + 1);
  AnswerCalls();
  EXPECT_EQ(Received(), Ids{});
  silent(proto::ShardReply());
  EXPECT_EQ(Received(), Ids{ConnectionCloseOk::kId});
}

TEST_F(MemoryTest, IdleUploadIsClosedOnlyWhileOthersWaitForItsMemory) {
  Write(frames.substr(0, kFrameMax));
  Elapse(std::chrono::minutes(5));
  ASSERT_EQ(Received(), Ids{});

  session::MemoryPool::Claim second(memory.publishing, [] {});
  publisher.Ask({kLarge});
  ASSERT_EQ(second.Ask({kLarge}), Answer::kWait);
  Elapse(session::kMaxIdleWhileOthersWait - kSecond);
  ASSERT_EQ(Received(), Ids{});
  Elapse(2 * kSecond);
  ASSERT_EQ(Received(), Ids{ConnectionClose::kId});
  EXPECT_THAT(std::string(Latest<ConnectionClose>().reply_text),
              ::testing::HasSubstr("other publishers wait for that memory"));
}

TEST_F(MemoryTest, UploadThatIsNotHeardBecauseItDoesNotReadIsClosedToo) {
  wire.room = 0;
  Write(Frames(2, BasicGet{.queue = "a"}) + start);
  DeliverLarge(1);
  AnswerCalls();
  ASSERT_FALSE(wire.reading);

  session::MemoryPool::Claim second(memory.publishing, [] {});
  publisher.Ask({kLarge});
  ASSERT_EQ(second.Ask({kLarge}), Answer::kWait);
  Elapse(session::kMaxIdleWhileOthersWait + kSecond);
  EXPECT_EQ(memory.publishing.used(), kLarge);
}

TEST_F(MemoryTest, SlowUploadHasAMinuteWhileOthersWait) {
  Write(start);
  session::MemoryPool::Claim second(memory.publishing, [] {});
  publisher.Ask({kLarge});
  ASSERT_EQ(second.Ask({kLarge}), Answer::kWait);
  constexpr size_t kPerSecond = 50'000;
  size_t elapsed = 0;
  for (; Received().empty(); ++elapsed) {
    Write(frames.substr(start.size() + (elapsed * kPerSecond), kPerSecond));
    Elapse(kSecond);
  }
  EXPECT_EQ(elapsed, 61);
  EXPECT_TRUE(gateway.published.empty());
}

TEST_F(MemoryTest, LargeDeliveryGoesBackUntilThereIsRoom) {
  Subscribe();
  ASSERT_EQ(reader.Ask({4 * kLarge}), Answer::kGranted);
  Deliver(1);
  DeliverLarge(2);
  Elapse(std::chrono::minutes(10));
  EXPECT_EQ(Received(), Ids{BasicDeliver::kId});
  EXPECT_EQ(gateway.settled,
            (std::vector<ScriptedGateway::Settled>{{2, proto::ShardCommand::Settle::PEEKED}}));
  EXPECT_FALSE(HasReopened());

  reader.Report({});
  Elapse();
  ASSERT_TRUE(HasReopened());
  // The room is kept for it.
  reader.Ask({4 * kLarge});
  DeliverLarge(3);
  ASSERT_EQ(Received(), Ids{BasicDeliver::kId});
  EXPECT_EQ(Latest<BasicDeliver>().delivery_tag, 2);
}

TEST_F(MemoryTest, LoanForOneDeliveryDoesNotKeepOutALargerThatComesInstead) {
  Subscribe();
  reader.Ask({4 * kLarge});
  DeliverLarge(1, /*cost=*/3 * kLarge);
  reader.Report({});
  Elapse();
  DeliverLarge(2, /*cost=*/4 * kLarge);
  EXPECT_EQ(Received(), Ids{BasicDeliver::kId});
}

TEST_F(MemoryTest, RoomForADeliveryThatNeverComesIsGivenUp) {
  Subscribe();
  reader.Ask({4 * kLarge});
  DeliverLarge(1);
  reader.Report({});
  Elapse();
  EXPECT_EQ(memory.delivering.used(), kLarge);
  Elapse(2 * kSecond);
  EXPECT_EQ(memory.delivering.used(), 0);
}

TEST_F(MemoryTest, WorkerThatDoesNotReadIsDroppedOnlyForItsOwnNodesAlarm) {
  Subscribe();
  wire.room = 0;
  DeliverLarge(1);
  reader.Report({2 * kLarge});
  gateway.alarm_reason = "low on memory";
  Elapse(std::chrono::minutes(10));
  ASSERT_FALSE(closed());
  memory.is_node_full = true;
  Elapse(kSecond);
  EXPECT_TRUE(closed());
  EXPECT_EQ(memory.delivering.used(), 2 * kLarge);
}

TEST_F(MemoryTest, WorkerThatDoesNotReadHasFiveMinutesWhileOthersWait) {
  Subscribe();
  wire.room = 0;
  DeliverLarge(1);
  session::MemoryPool::Claim second(memory.delivering, [] {});
  reader.Ask({2 * kLarge});
  ASSERT_EQ(second.Ask({kLarge}), Answer::kWait);
  Elapse(session::kMaxUnreadWhileOthersWait - kSecond);
  ASSERT_FALSE(closed());
  Elapse(2 * kSecond);
  EXPECT_TRUE(closed());
}

}  // namespace
}  // namespace quorate::amqp091::testing
