#include "broker/session/limits.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <string>

#include "broker/amqp091/testing/rig.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::amqp091::testing {
namespace {

using ::testing::HasSubstr;

class LimitsTest : public ::testing::Test, public Rig {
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
    Elapse(session::LoopClients::kTick);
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

TEST_F(LimitsTest, ConsumerThatNeverAcknowledgesPausesAndItsNeighbourGoesOn) {
  Open();
  Subscribe();
  cluster::Consumer& hoarder = NewestConsumer();
  Subscribe();
  cluster::Consumer& neighbour = NewestConsumer();
  DeliverMany(hoarder, 1, session::kMaxUnacknowledged - 2);
  EXPECT_TRUE(ReopensAfterDelivering(hoarder, session::kMaxUnacknowledged - 1));

  EXPECT_FALSE(ReopensAfterDelivering(hoarder, session::kMaxUnacknowledged));
  EXPECT_TRUE(ReopensAfterDelivering(neighbour, 1));

  gateway.commands.clear();
  Write(Frames(1, BasicAck{.delivery_tag = 2, .multiple = true}));
  EXPECT_TRUE(HasReopened());
}

TEST_F(LimitsTest, ConsumersAndUnacknowledgedGetsShareOneBound) {
  Open();
  Subscribe();
  for (size_t held = 1; held < session::kMaxConsumers; ++held) GetOneMessage();
  Write(Frames(1, BasicAck{1}));
  GetOneMessage();
  ASSERT_FALSE(closed());

  Write(Frames(2, BasicConsume{.queue = "b"}));
  while (!gateway.unanswered.empty()) AnswerCalls();
  ASSERT_EQ(Received(), Ids{ConnectionClose::kId});
  EXPECT_EQ(Latest<ConnectionClose>().reply_code, 530);
  EXPECT_THAT(std::string(Latest<ConnectionClose>().reply_text), HasSubstr("maximum (100000)"));
}

TEST_F(LimitsTest, LaterConsumersGetSmallerWindowsWhichReopenSooner) {
  Open();
  uint64_t total = 0;
  uint64_t window = 0;
  for (int count = 1; count <= 1000; ++count) {
    Subscribe();
    window = queue::kConsumerWindow - gateway.commands.back().consume().window_cut();
    ASSERT_EQ(window == queue::kConsumerWindow, count <= 4);
    total += window;
  }
  EXPECT_LT(total, 7 * options.windows_to_share);

  NewestConsumer().OnDelivery(
      {.number = 1, .cost = window, .record = {.properties = kNoProperties}});
  EXPECT_TRUE(HasReopened());
}

TEST_F(LimitsTest, ConsumerThatHasEndedGivesUpItsShareOfTheWindows) {
  Open();
  for (int round = 0; round < 10; ++round) {
    Subscribe({.consumer_tag = "c"});
    EXPECT_EQ(gateway.commands.back().consume().window_cut(), 0);
    Write(Frames(1, BasicCancel{.consumer_tag = "c", .no_wait = true}));
    AnswerCalls();
  }
}

TEST_F(LimitsTest, UnreadDeliveriesOfAClosedChannelPauseReading) {
  Open();
  Subscribe();
  wire.room = 0;
  const std::string body(session::kMaxUnwindowedOutput, 0);
  NewestConsumer().OnDelivery({.number = 1, .record = {.properties = kNoProperties, .body = body}});
  Write(Frames(1, ChannelClose{}));
  EXPECT_TRUE(wire.reading);
  AnswerCalls();
  EXPECT_FALSE(wire.reading);

  wire.room = SIZE_MAX;
  wire.observer->OnWritable();
  EXPECT_EQ(Received(), (Ids{BasicDeliver::kId, ChannelCloseOk::kId}));
  EXPECT_TRUE(wire.reading);
}

TEST_F(LimitsTest, GetsOnManyChannelsTakeTurns) {
  Open();
  std::string gets;
  constexpr uint16_t kEnd = 3 + 2 * session::kMaxPendingGets;
  for (uint16_t channel = 3; channel < kEnd; ++channel) {
    Write(Frames(channel, ChannelOpen{}));
    gets += Frames(channel, BasicGet{.queue = "a"});
  }
  Write(gets);
  for (int round = 0; round < 2; ++round) {
    ASSERT_EQ(gateway.unanswered.size(), session::kMaxPendingGets);
    EXPECT_FALSE(wire.reading);
    proto::ShardReply empty;
    empty.set_status(proto::ShardReply::EMPTY);
    for (auto& done : std::exchange(gateway.unanswered, {})) done(empty);
    Elapse();
  }
  EXPECT_EQ(std::ranges::count(Received(), BasicGetEmpty::kId), 2 * session::kMaxPendingGets);
  EXPECT_TRUE(wire.reading);
}

TEST_F(LimitsTest, CostlyPublishesLeaveRoomForOtherWork) {
  Open();
  gateway.time_per_publish = Duration(1);
  constexpr size_t kBurst = 500;
  std::string burst;
  for (size_t i = 0; i < kBurst; ++i) burst += PublishFrames("a", Text(i));

  size_t seen = 0;
  size_t most_in_a_row = 0;
  std::function<void()> neighbour = [&] {
    const size_t count = gateway.records.size();
    most_in_a_row = std::max(most_in_a_row, count - std::exchange(seen, count));
    if (count % kBurst != 0) gateway.loop().Post(neighbour);
  };
  wire.observer->OnRead(burst);
  neighbour();
  Elapse(std::chrono::seconds(1));
  EXPECT_EQ(seen, kBurst);

  // These wait in their channel for the consume-ok.
  Write(Frames(1, BasicConsume{.queue = "a"}) + burst);
  gateway.AnswerCalls();
  gateway.loop().Post(neighbour);
  Elapse(std::chrono::seconds(1));
  ASSERT_EQ(seen, 2 * kBurst);

  EXPECT_LT(most_in_a_row, 50);
  for (size_t i = 0; i < seen; ++i) {
    ByteReader reader(gateway.records[i]);
    ASSERT_EQ(message::ReadRecord(reader).body, Text(i % kBurst));
  }
  EXPECT_TRUE(wire.reading);
}

TEST_F(LimitsTest, ArgumentsOfAllConsumersShareOneBound) {
  Open();
  const fields::Table arguments =
      fields::Table().Set("note", fields::FieldValue::String(std::string(100'000, 'x')));
  for (size_t i = 0; i < session::kMaxConsumerArguments / arguments.bytes().size(); ++i) {
    Subscribe({.arguments = arguments.view()});
  }
  Write(Frames(1, BasicConsume{.queue = "a", .arguments = arguments.view()}));
  while (!gateway.unanswered.empty()) AnswerCalls();
  ASSERT_EQ(Received(), Ids{ConnectionClose::kId});
  EXPECT_THAT(std::string(Latest<ConnectionClose>().reply_text), HasSubstr("67108864 bytes"));
}

TEST_F(LimitsTest, HandshakeThatTricklesIsCutOffOnTime) {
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
}  // namespace quorate::amqp091::testing
