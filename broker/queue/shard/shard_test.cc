// Batches, senders, consumers and checkpoints. queue_test.cc has the features of a queue.

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "broker/queue/messages/lane_cache.h"
#include "broker/queue/testing/scenario.h"

namespace quorate::queue {
namespace {

using BatchTest = Scenario;
using SenderTest = Scenario;
using ConsumerTest = Scenario;
using CheckpointTest = Scenario;

TEST_F(BatchTest, RunsOfMessagesAndAcknowledgementsShareCommands) {
  const std::vector<QueueId> targets{QueueId(3), QueueId(300)};
  const message::Record record{.exchange = "e", .body = "body", .ttl = Duration(5)};
  batch_.AddMessage(targets, record);
  batch_.AddMessage({}, record);
  for (const uint64_t number : {1, 2, 4}) {
    batch_.AddSettle(ConsumerId(1), number, kAcknowledged);
    batch_.AddSettle(ConsumerId(2), number, kAcknowledged);
  }
  const SharedBytes bytes = batch_.Finish(NextOrigin(shard(), sender_, 7));

  EXPECT_TRUE(batch_.empty());
  EXPECT_EQ(ReadOrigin(bytes.view())->seen(), 7);
  const absl::StatusOr<DecodedBatch> decoded = DecodeBatch(bytes.view());
  ASSERT_TRUE(decoded.ok());
  ASSERT_EQ(decoded->header.commands_size(), 3);
  const auto& ranges = decoded->header.commands(2).settle().ranges();
  EXPECT_EQ(std::vector(ranges.begin(), ranges.end()), (std::vector<uint64_t>{1, 2, 4, 1}));
  EXPECT_EQ(decoded->targets, targets);
  ASSERT_EQ(decoded->messages.size(), 2);
  ByteReader reader(decoded->messages[1].record);
  EXPECT_EQ(message::ReadRecord(reader), record);
}

TEST_F(BatchTest, MalformedBatchChangesNothing) {
  const QueueId queue = Create();
  batch_.AddMessage({&queue, 1}, {.body = "body"});
  const std::string whole(batch_.Finish(NextOrigin(shard(), sender_, 0)).view());
  std::vector<std::string> bad{whole + "x", std::string(BatchOf({}).view())};
  for (size_t size = 0; size < whole.size(); ++size) bad.push_back(whole.substr(0, size));

  const uint64_t hash = shard().Hash();
  for (const std::string& bytes : bad) {
    EXPECT_FALSE(shard().Apply(Index(9), now_ + Duration(1), SharedBytes(bytes)).status.ok());
  }
  EXPECT_EQ(shard().Hash(), hash);
}

TEST_F(SenderTest, OnlyTheNextBatchIsApplied) {
  const QueueId queue = Create();
  for (const uint64_t sequence : {3, 2, 2, 1}) {
    proto::BatchOrigin origin = NextOrigin(shard(), sender_, 0);
    origin.set_sequence(sequence);
    batch_.AddMessage({&queue, 1}, {.body = "a"});
    Apply(batch_.Finish(origin));
  }
  EXPECT_EQ(Counts(queue).ready, 1);
  EXPECT_EQ(shard().NextSequence(sender_), 3);
}

TEST_F(SenderTest, EventsAreKeptUntilSeen) {
  Create();
  CheckpointAndRestart();
  ASSERT_EQ(shard().Events(sender_, 1).size(), 2);
  EXPECT_EQ(shard().Events(sender_, 1)[0].reply().queue(), 1);
  Send();
  EXPECT_EQ(shard().FirstEvent(sender_), 3);
  EXPECT_EQ(shard().Events(sender_, 1)[0].applied().sequence(), 2);
}

TEST_F(SenderTest, EndedIncarnationLosesItsMessagesAndIsRefused) {
  const QueueId queue = Create();
  Publish(queue, "abc");
  Consume(queue, 2);
  const SenderId lost = std::exchange(sender_, {Incarnation(2), 0});
  const ConsumerId survivor = Consume(queue);
  End(2, {2});
  EXPECT_EQ(Received(survivor), "ca'b'");

  Apply(batch_.Finish(NextOrigin(shard(), lost, 0)));
  EXPECT_EQ(shard().Senders(), std::vector{sender_});
}

TEST_F(SenderTest, StaleNewsRevivesNoIncarnation) {
  End(5, {2, 4});
  End(3, {1, 2, 3});
  End(7, {2, 3, 7});
  std::string live;
  for (uint64_t each = 1; each <= 8; ++each) {
    if (!shard().HasEnded(Incarnation(each))) live += std::to_string(each);
  }
  EXPECT_EQ(live, "278");
}

TEST_F(SenderTest, VerifyNoticesADifferentHash) {
  Command command;
  command.mutable_verify();
  Apply(BatchOf(command));
  for (const uint64_t error : {0, 1}) {
    EXPECT_FALSE(shard().verification().diverged_at);
    command.mutable_verify()->set_index(shard().verification().index.value());
    command.mutable_verify()->set_hash(shard().verification().hash + error);
    Apply(BatchOf(command));
  }
  EXPECT_EQ(shard().verification().diverged_at, Index(2));
}

TEST_F(SenderTest, VersionAndQueueIdsOnlyRise) {
  Command command;
  for (const uint32_t version : {3, 2}) {
    command.mutable_set_version()->set_version(version);
    Apply(BatchOf(command));
  }
  command.mutable_create_queue()->set_queue(7);
  EXPECT_EQ(Call(command).queue(), 7);
  Delete(QueueId(7));
  CheckpointAndRestart();
  EXPECT_EQ(Call(command).status(), Reply::IN_USE);
  EXPECT_EQ(Create(), QueueId(8));
  EXPECT_EQ(shard().Queues(), (std::vector<QueueOrigin>{{QueueId(8), sender_.incarnation}}));
  EXPECT_EQ(shard().version(), 3);
}

TEST_F(ConsumerTest, ConsumersTakeTurnsWithOneEventEach) {
  const QueueId queue = Create();
  const ConsumerId first = Consume(queue);
  const ConsumerId second = Consume(queue);
  Publish(queue, "abcde");
  EXPECT_EQ(events_.size(), 3);
  Publish(queue, "f");
  EXPECT_EQ(Received(first), "ace");
  EXPECT_EQ(Received(second), "bdf");
}

TEST_F(ConsumerTest, EachSettlementMakesRoomAndARepeatDoesNot) {
  const QueueId queue = Create();
  Publish(queue, "abcdef");
  const ConsumerId consumer = Consume(queue, 2);
  EXPECT_TRUE(events_[0].has_reply());
  Settle(consumer, {2}, kAcknowledged);
  Settle(consumer, {2, 9}, kReturned);
  EXPECT_EQ(Received(consumer), "abc");

  Command command;
  command.mutable_set_limits()->set_consumer(consumer.value());
  command.mutable_set_limits()->mutable_limits()->set_prefetch(4);
  Call(command);
  EXPECT_EQ(Received(consumer), "de");
}

TEST_F(ConsumerTest, RequeuedMessagesRegainTheirOrderAheadOfFreshOnes) {
  const QueueId queue = Create();
  Publish(queue, "abcd");
  const ConsumerId consumer = Consume(queue, 3);
  Cancel(consumer);
  EXPECT_EQ(Counts(queue).unacknowledged, 3);
  for (const uint64_t number : {3, 1, 2}) Settle(consumer, {number}, kReturned);
  EXPECT_EQ(Contents(queue), "a'b'c'd");
}

TEST_F(ConsumerTest, ConsumersOfAClosingChannelDoNotGetEachOthersMessages) {
  const QueueId queue = Create();
  const ConsumerId first = Consume(queue);
  const ConsumerId second = Consume(queue);
  Publish(queue, "ab");
  batch_.AddCommand(CancelCommand(first, true));
  Cancel(second, true);
  EXPECT_EQ(Contents(queue), "a'b'");
}

TEST_F(ConsumerTest, AcknowledgementBeforeACancelStillMakesRoom) {
  const QueueId queue = Create();
  Publish(queue, "abc");
  const ConsumerId consumer = Consume(queue, 1);
  batch_.AddSettle(consumer, 1, kAcknowledged);
  Cancel(consumer);
  EXPECT_EQ(Received(consumer), "ab");
}

TEST_F(ConsumerTest, WindowAdmitsOneHugeMessageAndReopensWhenDrained) {
  const QueueId queue = Create();
  const ConsumerId consumer = Consume(queue);
  const std::string properties(kConsumerWindow, 'x');
  Publish(queue, "ab", {.properties = properties});
  Settle(consumer, {1}, kAcknowledged);
  EXPECT_EQ(Received(consumer), "a");

  Command command;
  command.mutable_drained()->set_consumer(consumer.value());
  command.mutable_drained()->set_cost(UINT64_MAX);
  Call(command);
  EXPECT_EQ(Received(consumer), "b");
}

TEST_F(ConsumerTest, CutWindowStaysThatSmall) {
  const QueueId queue = Create();
  const std::string properties(1000, 'x');
  consume_.set_window_cut(kConsumerWindow - 2000);
  const ConsumerId consumer = Consume(queue);
  Publish(queue, "abcd", {.properties = properties});
  EXPECT_EQ(Received(consumer), "ab");

  Command command;
  command.mutable_drained()->set_consumer(consumer.value());
  command.mutable_drained()->set_cost(DeliveryCost(properties.size()));
  Call(command);
  EXPECT_EQ(Received(consumer), "c");
}

TEST_F(ConsumerTest, BorrowerIsToldOnceAndUsesWhatItCan) {
  const QueueId queue = Create();
  consume_.mutable_limits()->set_needs_loans(true);
  const ConsumerId consumer = Consume(queue);
  Publish(queue, "ab");
  EXPECT_TRUE(events_[0].has_hungry());
  Publish(queue, "c");
  EXPECT_EQ(events_.size(), 1);

  Command command;
  command.mutable_lend()->set_consumer(consumer.value());
  command.mutable_lend()->set_credit(2);
  for (const uint32_t used : {2, 1}) {
    batch_.AddCommand(command);
    Send();
    EXPECT_EQ(events_[0].deliveries().count(), used);
    EXPECT_EQ(events_[1].loan_used().used(), used);
    EXPECT_EQ(events_[2].has_hungry(), used == 2);
  }
  Publish(queue, "d");
  EXPECT_EQ(Received(consumer), "abc");
}

TEST_F(ConsumerTest, GetDeliversBeforeItReplies) {
  const QueueId queue = Create();
  Publish(queue, "ab");
  EXPECT_EQ(Received(Get(queue)), "a");
  EXPECT_EQ(events_[1].reply().messages(), 1);
  EXPECT_EQ(Counts(queue).consumers, 0);
  Get(queue);
  Get(queue);
  EXPECT_EQ(reply_.status(), Reply::EMPTY);
  Get(QueueId(9));
  EXPECT_EQ(reply_.status(), Reply::NO_SUCH_QUEUE);
}

TEST_F(ConsumerTest, ExclusiveConsumerIsAlone) {
  const QueueId queue = Create();
  for (const bool first_is_exclusive : {true, false}) {
    consume_.set_exclusive(first_is_exclusive);
    const ConsumerId first = Consume(queue);
    EXPECT_EQ(reply_.status(), Reply::OK);
    consume_.set_exclusive(!first_is_exclusive);
    Consume(queue);
    EXPECT_EQ(reply_.status(), Reply::EXCLUSIVE_USE);
    Cancel(first);
  }
}

TEST_F(ConsumerTest, LowerPriorityGetsOnlyWhatTheHigherHasNoRoomFor) {
  const QueueId queue = Create();
  const ConsumerId low = Consume(queue);
  consume_.set_priority(10);
  const ConsumerId high = Consume(queue, 2);
  Publish(queue, "abcd");
  EXPECT_EQ(Received(high), "ab");
  EXPECT_EQ(Received(low), "cd");
}

TEST_F(ConsumerTest, StandbyWaitsUntilTheActiveConsumerGoes) {
  config_.set_single_active_consumer(true);
  const QueueId queue = Create();
  const ConsumerId active = Consume(queue, 2);
  const ConsumerId standby = Consume(queue);
  Publish(queue, "abc");
  CheckpointAndRestart();
  Publish(queue, "d");
  EXPECT_EQ(Received(standby), "");
  Cancel(active, true);
  EXPECT_EQ(Received(standby), "a'b'cd");
}

TEST_F(ConsumerTest, HigherPriorityBecomesActiveOnceTheActiveConsumerHasSettled) {
  config_.set_single_active_consumer(true);
  const QueueId queue = Create();
  const ConsumerId low = Consume(queue);
  Publish(queue, "a");
  consume_.set_priority(1);
  const ConsumerId high = Consume(queue);
  Publish(queue, "b");
  EXPECT_EQ(Counts(queue).ready, 1);
  Settle(low, {1}, kAcknowledged);
  EXPECT_EQ(Received(high), "b");
}

TEST_F(CheckpointTest, PromptlyConsumedMessagesAreNeverStored) {
  const QueueId queue = Create();
  const ConsumerId consumer = Consume(queue);
  Publish(queue, "abc");
  Settle(consumer, {1, 3}, kAcknowledged);
  const SegmentChanges changes = shard().Checkpoint().segments;
  ASSERT_EQ(changes.added.size(), 1);
  ASSERT_EQ(changes.added[0].messages.size(), 1);
  EXPECT_EQ(changes.added[0].messages[0].meta.id, 2);
  EXPECT_TRUE(changes.dead.empty());
}

TEST_F(CheckpointTest, BodiesStayOneCheckpointLongerWhereThereAreConsumers) {
  const QueueId queue = Create();
  const ConsumerId consumer = Consume(queue, 1);
  Publish(queue, "ab");
  for (const bool cached : {true, false}) {
    replica_.Checkpoint();
    std::vector<HeldDelivery> found;
    shard().FindDeliveries(sender_, consumer, 1, 1, found);
    EXPECT_EQ(!found.at(0).record.empty(), cached);
  }
  Settle(consumer, {1}, kAcknowledged);
  EXPECT_EQ(Received(consumer), "ab");
  EXPECT_EQ(replica_.stalls(), 0);
}

TEST_F(CheckpointTest, BacklogOnDiskNeedsItsIndexOnlyToBeConsumed) {
  config_.set_message_ttl_ms(1000);
  const QueueId queue = Create();
  Publish(queue, std::string(200, 'a'));
  CheckpointAndRestart();
  Publish(queue, "b");
  EXPECT_EQ(replica_.stalls(), 0);
  EXPECT_TRUE(shard().TakeIndexWants().empty());

  const ConsumerId consumer = Consume(queue, 1);
  for (auto wants = shard().TakeIndexWants(); !wants.empty(); wants = shard().TakeIndexWants()) {
    replica_.Provide(wants[0]);
  }
  for (uint64_t number = 1; number <= 200; ++number) {
    Settle(consumer, {number}, kAcknowledged);
    for (const IndexWant& want : shard().TakeIndexWants()) replica_.Provide(want);
  }
  EXPECT_EQ(Received(consumer), std::string(200, 'a') + "b");
  EXPECT_EQ(replica_.stalls(), 1);
}

TEST(LaneCacheTest, IndexInMemoryFollowsThePaceOfConsumption) {
  constexpr uint64_t kBacklog = 100'000;
  LaneCache cache(kBacklog + 1);
  std::vector<MessageMeta> index;
  for (uint64_t id = 1; id <= kBacklog; ++id) index.push_back({.id = id});
  uint64_t head = 1;
  const auto take_what_is_cached = [&] {
    const uint64_t start = head;
    for (; cache.HeadMeta(head) != nullptr; ++head) cache.OnHeadAdvanced();
    return head - start;
  };
  cache.ProvideIndex(head, index);
  const uint64_t at_rest = take_what_is_cached();
  EXPECT_LT(at_rest, 100);
  for (int i = 0; i < 5; ++i) {
    cache.ProvideIndex(head, index);
    EXPECT_GT(take_what_is_cached(), at_rest << i);
  }
  cache.ProvideIndex(head, index);
  for (int i = 0; i < 3; ++i) cache.OnCheckpointWritten(head, /*has_consumers=*/true);
  EXPECT_EQ(take_what_is_cached(), at_rest);
}

TEST_F(CheckpointTest, OneUnacknowledgedMessageKeepsOneSegment) {
  const QueueId queue = Create();
  const ConsumerId consumer = Consume(queue);
  Publish(queue, std::string(1000, 'a'));
  replica_.Checkpoint();
  const size_t records = replica_.records().size();
  for (uint64_t number = 2; number <= 1000; ++number) {
    batch_.AddSettle(consumer, number, kAcknowledged);
  }
  Send();
  CheckpointAndRestart();
  EXPECT_EQ(replica_.segment_count(), 1);
  EXPECT_EQ(replica_.records().size(), records - (1000 / 128));
  EXPECT_EQ(shard().AllLiveIds().at(0).ranges, (std::vector<IdRange>{{1, 2}}));
  EXPECT_EQ(shard().StoredTails().at(0).tail, 1001);
}

TEST_F(CheckpointTest, LongDelayKeepsNoLargeNeighbourOnDisk) {
  config_.set_holds_delayed(true);
  const QueueId queue = Create();
  const std::string large(100'000, 'x');
  Publish(queue, "ab", {.properties = large, .delay = Duration(10)});
  Publish(queue, "c", {.delay = Duration::max()});
  replica_.Checkpoint();
  EXPECT_EQ(replica_.segment_count(), 3);
  Wait(10);
  Trim(queue, 2);
  replica_.Checkpoint();
  EXPECT_EQ(replica_.segment_count(), 1);
}

TEST_F(CheckpointTest, DeletedQueueStaysStoredUntilTheNextCheckpoint) {
  const QueueId queue = Create();
  Publish(queue, "ab");
  replica_.Checkpoint();
  Delete(queue);
  ASSERT_EQ(shard().StoredTails().size(), 1);
  EXPECT_EQ(shard().StoredTails()[0].tail, 3);
  replica_.Checkpoint();
  EXPECT_TRUE(shard().StoredTails().empty());
  EXPECT_EQ(replica_.segment_count(), 0);
}

TEST_F(CheckpointTest, OnlyWhatChangedIsWritten) {
  for (int i = 0; i < 50; ++i) Publish(Create(), "a");
  replica_.Checkpoint();
  EXPECT_TRUE(shard().Checkpoint().records.empty());
  shard().OnCheckpointWritten();
  Publish(QueueId(7), "b");
  // The queue, the sender and its events.
  EXPECT_EQ(shard().Checkpoint().records.size(), 3);
}

TEST_F(CheckpointTest, LocalShardSpillsWithoutRecords) {
  const QueueId queue = Create();
  Publish(queue, "ab");
  replica_.Write(shard().Checkpoint(CheckpointScope::kMessagesOnly));
  EXPECT_TRUE(replica_.records().empty());
  EXPECT_EQ(Contents(queue), "ab");
  EXPECT_EQ(replica_.stalls(), 1);
}

TEST_F(CheckpointTest, DamagedRecordIsRefused) {
  const QueueId queue = Create();
  Publish(queue, "ab");
  Consume(queue, 1);
  replica_.Checkpoint();
  for (size_t i = 0; i < replica_.records().size(); ++i) {
    std::vector<StateRecord> records = replica_.records();
    records[i].value = "\xff";
    EXPECT_EQ(Shard::Load(records).status().code(), absl::StatusCode::kDataLoss) << i;
  }
}

}  // namespace
}  // namespace quorate::queue
