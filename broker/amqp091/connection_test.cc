#include <gtest/gtest.h>

#include <chrono>
#include <random>
#include <string>
#include <vector>

#include "base/log.h"
#include "broker/amqp091/codec/methods.h"
#include "broker/amqp091/testing/rig.h"
#include "broker/message/properties.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::amqp091::testing {
namespace {

using std::chrono::seconds;
using Settlement = proto::ShardCommand::Settle;
using Settlements = std::vector<ScriptedGateway::Settled>;

class ConnectionTest : public ::testing::Test, public Rig {};

TEST_F(ConnectionTest, SlowHandshakeIsCutOff) {
  Connect();
  Write(kProtocolHeader);
  Elapse(seconds(9));
  EXPECT_FALSE(closed());
  Elapse(seconds(2));
  EXPECT_TRUE(closed());
  EXPECT_EQ(connections.connection_count(), 0);
}

TEST_F(ConnectionTest, RecordCarriesWhatQueuesDecideOnAndHidesBcc) {
  Open();
  fields::Table visible;
  visible.Set("x-delay", fields::FieldValue::String("250"))
      .Set("x-deduplication-header", fields::FieldValue::Integer(7));
  fields::Table headers = visible;
  headers.Set("BCC", fields::FieldValue::Array(std::vector{fields::FieldValue::String("b")}));
  Write(PublishFrames("a", "body", {.headers = headers.view(), .priority = 3, .expiration = "40"}));

  ASSERT_EQ(gateway.published.size(), 2);
  const std::string properties =
      message::Properties{.headers = visible.view(), .priority = 3, .expiration = "40"}.Encode();
  ByteReader reader(gateway.records[0]);
  EXPECT_TRUE(message::ReadRecord(reader) == (message::Record{.routing_key = "a",
                                                              .properties = properties,
                                                              .body = "body",
                                                              .priority = 3,
                                                              .ttl = Duration(40),
                                                              .delay = Duration(250),
                                                              .deduplication_id = "7",
                                                              .hidden_keys = "\1b"}));
}

TEST_F(ConnectionTest, ConfirmWaitsForEveryShardAndCoversAllThatIsDue) {
  Open();
  Write(Frames(1, ConfirmSelect{.no_wait = true}));
  fields::Table headers;
  headers.Set("CC", fields::FieldValue::Array(std::vector{fields::FieldValue::String("b")}));
  Write(PublishFrames("a", "both", {.headers = headers.view()}) + PublishFrames("nowhere") +
        PublishFrames("a") + PublishFrames("a"));
  gateway.Apply(0);
  gateway.Apply(2);
  gateway.Apply(3, /*refused=*/true);
  EXPECT_EQ(Received(), Ids{});

  const int writes = wire.writes;
  gateway.Apply(1);
  EXPECT_EQ(Received(), (Ids{BasicAck::kId, BasicNack::kId}));
  EXPECT_EQ(wire.writes, writes + 1);
  EXPECT_EQ(Latest<BasicAck>().delivery_tag, 3);
  EXPECT_TRUE(Latest<BasicAck>().multiple);
  EXPECT_EQ(Latest<BasicNack>().delivery_tag, 4);
  EXPECT_FALSE(Latest<BasicNack>().multiple);
}

TEST_F(ConnectionTest, UnroutableMessagesAreConfirmedOneByOneAmongTheirReturns) {
  Open();
  std::string mandatory = Frames(1, BasicPublish{.routing_key = "nowhere", .mandatory = true});
  AppendContent(mandatory, 1, kNoProperties, "", kFrameMax);
  Write(Frames(1, ConfirmSelect{.no_wait = true}) + PublishFrames("nowhere") + mandatory);
  EXPECT_EQ(Received(), (Ids{BasicAck::kId, BasicReturn::kId, BasicAck::kId}));
}

TEST_F(ConnectionTest, WaitingChannelDefersItsFramesWhileOthersGoOn) {
  Open();
  Write(Frames(1, QueuePurge{.queue = "a", .no_wait = true}) + PublishFrames("a") +
        Frames(2, BasicQos{}));
  EXPECT_EQ(Received(), Ids{BasicQosOk::kId});
  EXPECT_TRUE(gateway.published.empty());
  AnswerCalls();
  EXPECT_EQ(gateway.published.size(), 1);
}

TEST_F(ConnectionTest, DeferredFramesAreBounded) {
  Open();
  Write(Frames(1, QueuePurge{.queue = "a"}) +
        PublishFrames("a", std::string(kMaxDeferredBytes, 0)));
  EXPECT_FALSE(wire.reading);
  AnswerCalls();
  EXPECT_TRUE(wire.reading);
}

TEST_F(ConnectionTest, CloseOkWaitsForPublishesAndForConsumersToBeReleased) {
  Open();
  Subscribe();
  Write(PublishFrames("b") + Frames(0, ConnectionClose{}));
  EXPECT_TRUE(gateway.commands.back().cancel().release());
  AnswerCalls();
  EXPECT_EQ(Received(), Ids{});
  gateway.Apply(0);
  EXPECT_EQ(Received(), Ids{ConnectionCloseOk::kId});
}

TEST_F(ConnectionTest, CloseOkWaitsForTheAcksOfACancelledConsumer) {
  Open();
  Subscribe({.consumer_tag = "tag"});
  Deliver(1);
  Write(Frames(1, BasicCancel{"tag"}, BasicAck{1}));
  AnswerCalls();
  Write(Frames(1, ChannelClose{}));
  EXPECT_EQ(Received(), (Ids{BasicDeliver::kId, BasicCancelOk::kId}));
  AnswerCalls();
  EXPECT_EQ(Received(), Ids{ChannelCloseOk::kId});
}

TEST_F(ConnectionTest, DroppedSocketsFramesAreHandledBeforeItsConsumersAreReleased) {
  Open();
  Subscribe();
  Deliver(1);
  Write(Frames(1, QueuePurge{.queue = "b"}, BasicAck{1}) + PublishFrames("b"));
  wire.observer->OnDisconnected();
  Elapse();
  EXPECT_EQ(gateway.consumers.size(), 1);

  AnswerCalls();
  EXPECT_EQ(gateway.settled, (Settlements{{1, Settlement::ACKNOWLEDGED}}));
  EXPECT_TRUE(gateway.commands.back().cancel().release());
  gateway.Apply(0);
  AnswerCalls();
  EXPECT_EQ(connections.connection_count(), 0);
}

TEST_F(ConnectionTest, NoAckDeliveryIsSettledAndTheWindowReopenedOnlyOnceWritten) {
  Open();
  Subscribe({.no_ack = true});
  wire.room = 10;
  Deliver(1, queue::kConsumerWindow / 4);
  EXPECT_TRUE(gateway.settled.empty());
  EXPECT_FALSE(gateway.commands.back().has_drained());

  wire.room = SIZE_MAX;
  wire.observer->OnWritable();
  EXPECT_EQ(Received(), Ids{BasicDeliver::kId});
  EXPECT_EQ(gateway.settled, (Settlements{{1, Settlement::ACKNOWLEDGED}}));
  EXPECT_EQ(gateway.commands.back().drained().cost(), queue::kConsumerWindow / 4);
}

TEST_F(ConnectionTest, UnappliedPublishesPauseReadingAndTheHeartbeatTimeout) {
  Open(/*heartbeat=*/1);
  Write(PublishFrames("a", std::string(session::kMaxUnappliedBytes, 0)));
  Elapse(seconds(60));
  EXPECT_FALSE(wire.reading);
  EXPECT_FALSE(closed());

  gateway.Apply(0);
  Elapse(seconds(1));
  EXPECT_TRUE(wire.reading);
  EXPECT_FALSE(closed());
  Elapse(seconds(2));
  EXPECT_TRUE(closed());
}

TEST_F(ConnectionTest, FloodWaitsForItsShardOnlyWhileItShouldGiveWay) {
  Open();
  const std::string flood = PublishFrames("a", std::string(session::Courtesy::kPoliteBytes, 0));
  Write(flood);
  EXPECT_TRUE(wire.reading);
  gateway.Apply(0);

  gateway.should_give_way = true;
  Write(flood);
  EXPECT_FALSE(wire.reading);
  gateway.Apply(1);
  Elapse(Duration(1));
  EXPECT_TRUE(wire.reading);

  Write(flood);
  Elapse(seconds(1));
  EXPECT_FALSE(wire.reading);
  gateway.should_give_way = false;
  Elapse(seconds(1));
  EXPECT_TRUE(wire.reading);
}

TEST_F(ConnectionTest, FloodIsNoQuietClientUntilItHasBeenCalmForAWhile) {
  Open();
  Write(PublishFrames("a", std::string(session::Courtesy::kPoliteBytes, 0)));
  gateway.Apply(0);
  Write(PublishFrames("a", "small"));
  gateway.Apply(1);
  Elapse(session::Courtesy::kCalmPeriod);
  EXPECT_EQ(gateway.quiet_notes, 0);
  Write(PublishFrames("a", "small"));
  EXPECT_GT(gateway.quiet_notes, 0);
}

TEST_F(ConnectionTest, ClientThatDoesNotReadItsReturnsIsNotRead) {
  Open();
  wire.room = 0;
  std::string bytes = Frames(1, BasicPublish{.routing_key = "nowhere", .mandatory = true});
  AppendContent(bytes, 1, kNoProperties, std::string(session::kMaxUnwindowedOutput, 0), kFrameMax);
  Write(bytes);
  EXPECT_FALSE(wire.reading);
  wire.room = SIZE_MAX;
  wire.observer->OnWritable();
  EXPECT_EQ(Received(), Ids{BasicReturn::kId});
  EXPECT_TRUE(wire.reading);
}

TEST_F(ConnectionTest, ClientThatStopsReadingIsDroppedOnlyIfMuchIsWaiting) {
  Open();
  Subscribe();
  wire.room = 0;
  Deliver(1);
  Elapse(seconds(60));
  EXPECT_FALSE(closed());
  const std::string body(session::kMaxStalledOutput, 0);
  gateway.consumers.begin()->second->OnDelivery(
      {.number = 2, .record = {.properties = kNoProperties, .body = body}});
  Elapse(seconds(1));
  EXPECT_TRUE(closed());
  EXPECT_TRUE(gateway.commands.back().cancel().release());
}

TEST_F(ConnectionTest, NothingIsRoutedWithoutALease) {
  Open();
  gateway.has_lease = false;
  Write(PublishFrames("a"));
  EXPECT_TRUE(gateway.published.empty());
  EXPECT_FALSE(wire.reading);

  gateway.has_lease = true;
  connections.OnStateChanged();
  Elapse();
  EXPECT_EQ(gateway.published.size(), 1);
  EXPECT_TRUE(wire.reading);
}

TEST_F(ConnectionTest, AlarmBlocksAConnectionOnlyWhenItPublishes) {
  Open();
  Subscribe();
  gateway.alarm_reason = "low on disk";
  connections.OnStateChanged();
  Deliver(1);
  Write(Frames(1, BasicAck{1}));
  EXPECT_EQ(Received(), Ids{BasicDeliver::kId});
  EXPECT_EQ(gateway.settled.size(), 1);

  Write(PublishFrames("a"));
  EXPECT_EQ(Received(), Ids{ConnectionBlocked::kId});
  EXPECT_EQ(Latest<ConnectionBlocked>().reason, "low on disk");
  EXPECT_TRUE(gateway.published.empty());

  gateway.alarm_reason.clear();
  connections.OnStateChanged();
  EXPECT_EQ(Received(), Ids{ConnectionUnblocked::kId});
  EXPECT_EQ(gateway.published.size(), 1);
}

TEST_F(ConnectionTest, BlockedClientThatGoesAwayIsNoticed) {
  Open();
  Subscribe();
  gateway.alarm_reason = "low on memory";
  Write(PublishFrames("a"));
  wire.peer_gone = true;
  Elapse(seconds(1));
  EXPECT_TRUE(gateway.commands.back().cancel().release());
  EXPECT_TRUE(gateway.published.empty());
}

TEST_F(ConnectionTest, ShutdownConfirmsWhatWasPublishedAndThenCloses) {
  Open();
  Write(Frames(1, ConfirmSelect{.no_wait = true}) + PublishFrames("a"));
  bool done = false;
  connections.Shutdown([&] { done = true; });
  EXPECT_EQ(Received(), Ids{});

  gateway.Apply(0);
  EXPECT_EQ(Received(), (Ids{BasicAck::kId, ConnectionClose::kId}));
  EXPECT_EQ(Latest<ConnectionClose>().reply_code, 320);
  EXPECT_FALSE(done);
  Write(Frames(0, ConnectionCloseOk{}));
  EXPECT_TRUE(done);
}

TEST_F(ConnectionTest, EndedSenderClosesAtOnceAndNeverAnswersAPendingClose) {
  Open();
  Write(PublishFrames("a") + Frames(0, ConnectionClose{}));
  connections.OnSenderEnded("cut off");
  EXPECT_EQ(Received(), Ids{ConnectionClose::kId});
  EXPECT_EQ(Latest<ConnectionClose>().reply_text, "CONNECTION_FORCED - cut off");
  Elapse(seconds(2));
  EXPECT_EQ(connections.connection_count(), 0);
  EXPECT_TRUE(gateway.commands.empty());
}

TEST_F(ConnectionTest, CommitSendsItsAcksOnlyAfterItsPublishesAreApplied) {
  Open();
  Subscribe();
  Deliver(1);
  Write(Frames(1, TxSelect{}, BasicAck{1}) + PublishFrames("b") + Frames(1, TxCommit{}));
  EXPECT_TRUE(gateway.settled.empty());
  gateway.Apply(0);
  EXPECT_EQ(gateway.settled.size(), 1);
  EXPECT_EQ(Received(), (Ids{BasicDeliver::kId, TxSelectOk::kId}));
  AnswerCalls();
  EXPECT_EQ(Received(), Ids{TxCommitOk::kId});
}

TEST_F(ConnectionTest, CommitWithARefusedMessageSettlesNothing) {
  Open();
  Subscribe();
  Deliver(1);
  Write(Frames(1, TxSelect{}, BasicAck{1}) + PublishFrames("b") + Frames(1, TxCommit{}));
  gateway.Apply(0, /*refused=*/true);
  Elapse();
  AnswerCalls();
  EXPECT_EQ(Received().back(), ChannelClose::kId);
  EXPECT_TRUE(gateway.settled.empty());
}

TEST_F(ConnectionTest, UnfinishedMessagesAreBounded) {
  Open();
  std::string header;
  PutFixed<uint32_t>(header, Id(kBasicClass, 0));
  PutFixed<uint64_t>(header, options.max_message_size);
  header.append(kNoProperties);
  const auto last =
      static_cast<uint16_t>(3 + (session::kMaxUnfinishedBytes / options.max_message_size));
  for (uint16_t channel = 3; channel <= last; ++channel) {
    std::string bytes = Frames(channel, ChannelOpen{}, BasicPublish{});
    AppendFrame(bytes, {FrameType::kHeader, channel, header});
    Write(bytes);
  }
  EXPECT_EQ(Received().back(), ConnectionClose::kId);
  EXPECT_EQ(Latest<ConnectionClose>().reply_code, 506);
}

TEST_F(ConnectionTest, TimeoutReturnsWhatIsHeldAndWhatIsOnItsWay) {
  Open();
  fields::Table arguments;
  arguments.Set("x-consumer-timeout", fields::FieldValue::Integer(5000));
  Subscribe({.arguments = arguments.view()});
  Deliver(1);
  Elapse(seconds(4));
  Deliver(2);
  EXPECT_TRUE(gateway.settled.empty());

  Elapse(seconds(2));
  Deliver(3);
  AnswerCalls();
  Write(Frames(1, BasicAck{.delivery_tag = 2, .multiple = true}, BasicQos{}));
  EXPECT_EQ(Received(),
            (Ids{BasicDeliver::kId, BasicDeliver::kId, BasicCancel::kId, BasicQosOk::kId}));
  EXPECT_EQ(gateway.settled,
            (Settlements{
                {1, Settlement::RETURNED}, {2, Settlement::RETURNED}, {3, Settlement::RETURNED}}));
}

TEST(IdleConnectionTest, TimesADeliveryAsClosely) {
  for (Duration idle{0}; idle < seconds(12); idle += Duration(250)) {
    Rig rig;
    rig.Open();
    fields::Table arguments;
    arguments.Set("x-consumer-timeout", fields::FieldValue::Integer(2000));
    rig.Subscribe({.arguments = arguments.view()});
    rig.Elapse(idle);
    rig.Deliver(1);
    rig.Elapse(Duration(1999));
    EXPECT_TRUE(rig.gateway.settled.empty()) << idle.count();
    rig.Elapse(seconds(1) + Duration(1));
    rig.AnswerCalls();
    EXPECT_EQ(rig.gateway.settled, (Settlements{{1, Settlement::RETURNED}})) << idle.count();
  }
}

std::string Conversation() {
  return Greeting(1) + Frames(1, ConfirmSelect{}) + PublishFrames("a", "") +
         Frames(2, BasicQos{.prefetch_count = 2, .global = true}, BasicConsume{.queue = "b"},
                TxSelect{}, TxCommit{}) +
         Frames(1, QueueBind{.queue = "a", .exchange = "amq.topic"}, QueuePurge{.queue = "a"}) +
         PublishFrames("b", "second", {.expiration = "1"}) +
         Frames(1, ChannelClose{}, ChannelOpen{}) + PublishFrames("a", "third");
}

// Sends `bytes` in pieces of random sizes, hangs up, and lets the cluster answer everything.
void Play(Rig& rig, std::string_view bytes, std::mt19937_64& random) {
  size_t applied = 0;
  const auto answer = [&] {
    while (applied < rig.gateway.published.size()) rig.gateway.Apply(applied++);
    rig.AnswerCalls();
  };
  rig.Connect();
  while (!bytes.empty() && !rig.closed()) {
    const std::string piece(bytes.substr(0, 1 + (random() % 40)));
    bytes.remove_prefix(piece.size());
    rig.wire.observer->OnRead(piece);
    if (random() % 8 == 0) answer();
  }
  // A socket reports its end only while it is being read, which it is not during a login.
  rig.Elapse();
  if (!rig.closed()) rig.wire.observer->OnDisconnected();
  for (int round = 0; round < 10; ++round) answer();
}

TEST(RandomInputTest, HowBytesAreSplitChangesNothing) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Rig rig;
    Play(rig, Conversation(), random);
    std::vector<std::string_view> bodies;
    for (const std::string& record : rig.gateway.records) {
      ByteReader reader(record);
      bodies.push_back(message::ReadRecord(reader).body);
    }
    EXPECT_EQ(bodies, (std::vector<std::string_view>{"", "second", "third"}));
  }
}

TEST(RandomInputTest, DamagedConversationLeavesNothingBehind) {
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    std::string bytes = Conversation();
    bytes[random() % bytes.size()] = static_cast<char>(random() % (seed % 2 == 0 ? 4 : 256));
    Rig rig;
    Play(rig, bytes, random);
    EXPECT_EQ(rig.connections.connection_count(), 0);
    EXPECT_TRUE(rig.gateway.consumers.empty());
  }
}

}  // namespace
}  // namespace quorate::amqp091::testing
