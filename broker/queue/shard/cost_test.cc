// What a shard stores once, what it counts, and what it will not track.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <string>
#include <vector>

#include "broker/queue/testing/scenario.h"

namespace quorate::queue {
namespace {

using ::testing::ElementsAre;

class CostTest : public Scenario {
 protected:
  void Upgrade() {
    Command command;
    command.mutable_set_version()->set_version(kBoundedVersion);
    Call(command);
  }

  void PublishTo(const std::vector<QueueId>& queues, size_t body_size, size_t count = 1) {
    const std::string body(body_size, 'b');
    for (size_t i = 0; i < count; ++i) batch_.AddMessage(queues, {.body = body});
    Send();
  }

  // For each message that a checkpoint would write, in order: S for a shared record, r for a
  // reference to one, and c for a copy.
  std::string Written() {
    const ShardCheckpoint checkpoint = shard().Checkpoint();
    replica_.Write(checkpoint);
    std::string kinds;
    for (const LaneMessages& lane : checkpoint.segments.added) {
      for (const StoredMessage& message : lane.messages) {
        kinds += IsSharedLane(lane.lane) ? "S" : (message.shared ? "r" : "c");
      }
    }
    return kinds;
  }

  uint64_t StoredBytes() {
    uint64_t sum = 0;
    shard().VisitStoredBytes([&](QueueId /*queue*/, uint64_t bytes) { sum += bytes; });
    return sum;
  }

  // It takes messages without acknowledging them, for as long as it is given any.
  ConsumerId Hoard(QueueId queue) {
    const ConsumerId consumer = Consume(queue);
    Command drained;
    drained.mutable_drained()->set_consumer(consumer.value());
    drained.mutable_drained()->set_cost(kConsumerWindow * 2);
    for (uint64_t before = 0; before != Counts(queue).unacknowledged;) {
      before = Counts(queue).unacknowledged;
      Call(drained);
    }
    return consumer;
  }
};

TEST_F(CostTest, ARecordForSeveralQueuesIsWrittenOnceFromVersion3) {
  const std::vector<QueueId> queues{Create(), Create(), Create()};
  PublishTo(queues, 5000);
  EXPECT_EQ(Written(), "ccc");
  Upgrade();
  PublishTo(queues, 5000);
  PublishTo(queues, 10);
  EXPECT_EQ(Written(), "Srcrcrc");
  CheckpointAndRestart();
  PublishTo(queues, 5000);
  EXPECT_EQ(Written(), "Srrr");
}

TEST_F(CostTest, TheLastQueueToNeedARecordHoldsItItself) {
  Upgrade();
  const std::vector<QueueId> queues{Create(), Create()};
  PublishTo(queues, 5000);
  Purge(queues.front());
  EXPECT_EQ(Written(), "c");
}

TEST_F(CostTest, APurgeTakesOnlyTheDeadLettersThatHaveHadToWait) {
  config_.set_dead_letters(true);
  const QueueId queue = Create();
  Publish(queue, "abc");
  Settle(Get(queue), {1}, kRejected);
  Wait(kDeadLetterGrace.count());
  Settle(Get(queue), {1}, kRejected);
  EXPECT_EQ(Purge(queue), 1);
  EXPECT_EQ(OutboxOf(queue), "aRbR");
  Upgrade();
  EXPECT_EQ(Purge(queue), 0);
  EXPECT_EQ(OutboxOf(queue), "bR");
}

TEST_F(CostTest, AMessageCountsAsStoredUntilItHasLeftTheOutbox) {
  Upgrade();
  config_.set_dead_letters(true);
  const QueueId queue = Create();
  const std::string headers(500, 'h');
  Publish(queue, "ab", {.properties = headers});
  const uint64_t both = StoredBytes();
  EXPECT_GT(both, 2 * headers.size());

  const ConsumerId consumer = Consume(queue);
  Settle(consumer, {1}, kRejected);
  CheckpointAndRestart();
  EXPECT_EQ(StoredBytes(), both);
  Settle(consumer, {2}, kAcknowledged);
  EXPECT_EQ(StoredBytes(), both / 2);
  Trim(queue, 1);
  EXPECT_EQ(StoredBytes(), 0);
}

TEST_F(CostTest, DelayedMessagesCountAsStored) {
  Upgrade();
  config_.set_holds_delayed(true);
  PublishTo({Create()}, 1000, 3);
  EXPECT_GE(StoredBytes(), 3000);
}

TEST_F(CostTest, AHoarderStopsAtTheShardsBoundAndOthersStillGetAFew) {
  Upgrade();
  const QueueId hoarded = Create();
  const QueueId other = Create();
  PublishTo({hoarded}, 1, kMostTracked + 5);
  PublishTo({other}, 1, kFewTracked + 5);
  const ConsumerId hoarder = Hoard(hoarded);
  Hoard(other);
  EXPECT_THAT((std::vector{Counts(hoarded).ready, Counts(other).ready}), ElementsAre(5, 5));

  std::vector<uint64_t> numbers(kFewTracked + 10);
  std::iota(numbers.begin(), numbers.end(), 1);
  Settle(hoarder, numbers, kAcknowledged);
  Wait(1000);
  EXPECT_THAT((std::vector{Counts(hoarded).ready, Counts(other).ready}), ElementsAre(0, 0));
}

}  // namespace
}  // namespace quorate::queue
