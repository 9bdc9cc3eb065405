// The features of a queue, through its shard.

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "broker/queue/forwarding/forward_marks.h"
#include "broker/queue/testing/scenario.h"

namespace quorate::queue {
namespace {

class QueueTest : public Scenario {
 protected:
  QueueTest() { config_.set_dead_letters(true); }

  // The letters are numbered from `first`. Returns those refused.
  std::string Forward(QueueId target, std::string_view letters, uint64_t first, uint64_t floor,
                      message::Record record = {}) {
    for (const char& letter : letters) {
      record.body = {&letter, 1};
      batch_.AddForwarded({&target, 1}, record, {source_, first++, floor});
    }
    return SendAndListRefused(letters);
  }

  QueueRef source_{GroupId(5), QueueId(1)};
};

TEST_F(QueueTest, PurgeTakesOnlyReadyMessagesAndNeedsNoIndex) {
  const QueueId queue = Create();
  Publish(queue, "abcd");
  const ConsumerId holder = Get(queue);
  Settle(Get(queue), {1}, kReturned);
  CheckpointAndRestart();
  EXPECT_EQ(Purge(queue), 3);
  EXPECT_EQ(replica_.stalls(), 0);
  Cancel(holder, true);
  EXPECT_EQ(Contents(queue), "a'");
  EXPECT_EQ(OutboxOf(queue), "");
}

TEST_F(QueueTest, DeleteHonoursItsConditionsAndCancelsConsumers) {
  const QueueId queue = Create();
  const ConsumerId consumer = Consume(queue, 1);
  Publish(queue, "abc");
  EXPECT_EQ(Delete(queue, true, false).status(), Reply::IN_USE);
  EXPECT_EQ(Delete(queue, false, true).status(), Reply::NOT_EMPTY);
  EXPECT_EQ(Delete(queue).messages(), 2);
  EXPECT_EQ(events_[0].cancelled().consumer(), consumer.value());
  EXPECT_EQ(shard().TakeDeletedQueues(), std::vector{queue});
  EXPECT_EQ(Publish(queue, "d"), "");
  EXPECT_EQ(Delete(queue).status(), Reply::NO_SUCH_QUEUE);
}

TEST_F(QueueTest, AutoDeleteQueueGoesWithItsLastSubscriber) {
  config_.set_auto_delete(true);
  const QueueId queue = Create();
  Publish(queue, "a");
  EXPECT_FALSE(Cancel(Get(queue), true).queue_deleted());
  const ConsumerId first = Consume(queue);
  const ConsumerId last = Consume(queue);
  EXPECT_FALSE(Cancel(first).queue_deleted());
  EXPECT_TRUE(Cancel(last).queue_deleted());
  EXPECT_EQ(shard().queue_count(), 0);
}

TEST_F(QueueTest, HigherPrioritiesComeFirstAndRequeuesKeepTheirs) {
  config_.set_max_priority(5);
  const QueueId queue = Create();
  Publish(queue, "ab", {.priority = 2});
  const ConsumerId holder = Get(queue);
  Publish(queue, "c");
  Publish(queue, "d", {.priority = 5});
  Publish(queue, "e", {.priority = 200});
  Settle(holder, {1}, kReturned);
  EXPECT_EQ(Contents(queue), "dea'bc");
}

TEST_F(QueueTest, ShorterTtlAppliesAndTheTimerStopsWhenIdle) {
  config_.set_message_ttl_ms(100);
  const QueueId queue = Create();
  Publish(queue, "a", {.ttl = Duration(20)});
  Publish(queue, "b", {.ttl = Duration(500)});
  EXPECT_EQ(Wait(19), 0);
  Wait(1);
  EXPECT_EQ(OutboxOf(queue), "aE");
  CheckpointAndRestart();
  Wait(80);
  EXPECT_EQ(OutboxOf(queue), "aEbE");
  EXPECT_FALSE(shard().NextWakeup());
}

TEST_F(QueueTest, ExpiredMessageBehindALiveOneIsNotDelivered) {
  const QueueId queue = Create();
  Publish(queue, "a");
  Publish(queue, "b", {.ttl = Duration(20)});
  Publish(queue, "c", {.ttl = Duration::max()});
  Wait(50);
  EXPECT_EQ(Contents(queue), "ac");
}

TEST_F(QueueTest, ZeroTtlReachesOnlyAWaitingConsumerAndHeldMessagesDoNotExpire) {
  config_.set_message_ttl_ms(0);
  const QueueId queue = Create();
  const ConsumerId consumer = Consume(queue, 1);
  Publish(queue, "ab");
  Wait(10);
  EXPECT_EQ(OutboxOf(queue), "bE");
  Settle(consumer, {1}, kReturned);
  EXPECT_EQ(OutboxOf(queue), "bEaE");
  EXPECT_EQ(Received(consumer), "a");
}

TEST_F(QueueTest, MassExpiryProceedsInBoundedSteps) {
  config_.set_message_ttl_ms(10);
  const QueueId queue = Create();
  Publish(queue, std::string(70'000, 'a'));
  EXPECT_EQ(Wait(10), 3);
  EXPECT_EQ(Counts(queue), QueueCounts{.outbox = 70'000});
}

TEST_F(QueueTest, LeftoverWorkGoesOnUnderALeaderWhoseClockIsBehind) {
  config_.set_message_ttl_ms(10);
  const QueueId queue = Create();
  Publish(queue, std::string(40'000, 'a'));
  now_ += Duration(10);
  Get(queue);
  EXPECT_GT(Counts(queue).ready, 0);
  Wait(-5000);
  EXPECT_EQ(Counts(queue).ready, 0);
}

TEST_F(QueueTest, UnusedQueueExpiresAndUseRenewsIt) {
  config_.set_expires_ms(100);
  const QueueId queue = Create();
  Wait(99);
  Get(queue);
  Wait(99);
  Command inspect;
  inspect.mutable_inspect_queue()->set_queue(queue.value());
  inspect.mutable_inspect_queue()->set_renew(true);
  Call(inspect);
  Wait(99);
  const ConsumerId consumer = Consume(queue);
  Wait(1000);
  Cancel(consumer);
  Wait(99);
  Publish(queue, "a");
  EXPECT_TRUE(shard().Contains(queue));
  Wait(1);
  EXPECT_FALSE(shard().Contains(queue));
}

TEST_F(QueueTest, FullQueueDropsItsHeadButNotWhatAConsumerTakes) {
  config_.set_max_length(2);
  const QueueId queue = Create();
  const ConsumerId consumer = Consume(queue, 3);
  Publish(queue, "abcdefg");
  EXPECT_EQ(Received(consumer), "abc");
  EXPECT_EQ(OutboxOf(queue), "dMeM");
  EXPECT_EQ(Contents(queue), "fg");
}

TEST_F(QueueTest, ByteLimitCountsBodies) {
  config_.set_max_length_bytes(3);
  const QueueId queue = Create();
  Publish(queue, "abcd", {.properties = "not counted"});
  EXPECT_EQ(Counts(queue).ready_body_bytes, 3);
  batch_.AddMessage({&queue, 1}, {.body = "large"});
  Send();
  EXPECT_EQ(Contents(queue), "");
}

TEST_F(QueueTest, RejectPublishRefusesSingleMessagesAndOnlyItsDlxFormKeepsThem) {
  config_.set_max_length(1);
  config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH);
  const QueueId plain = Create();
  config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH_DLX);
  const QueueId keeping = Create();
  for (const QueueId queue : {plain, keeping}) {
    Consume(queue, 1);
    EXPECT_EQ(Publish(queue, "abcd"), "cd");
  }
  CheckpointAndRestart();
  EXPECT_EQ(OutboxOf(plain), "");
  EXPECT_EQ(OutboxOf(keeping), "cMdM");
}

TEST_F(QueueTest, OnlyFailuresCountTowardTheDeliveryLimit) {
  config_.set_delivery_limit(1);
  const QueueId queue = Create();
  const ConsumerId consumer = Consume(queue);
  Publish(queue, "a");
  Settle(consumer, {1}, kFailed);
  Settle(consumer, {2}, kReturned);
  Settle(consumer, {3}, kFailed);
  EXPECT_EQ(Received(consumer), "aa'a''");
  EXPECT_EQ(OutboxOf(queue), "aL");
}

TEST_F(QueueTest, RetryWaitsLongerEachTimeUpToTheMaximum) {
  config_.set_delayed_retry(proto::QueueConfig::RETRY_FAILED);
  config_.set_delayed_retry_min_ms(100);
  config_.set_delayed_retry_max_ms(250);
  const QueueId queue = Create();
  const ConsumerId consumer = Consume(queue);
  Publish(queue, "a");
  uint64_t number = 0;
  for (const int64_t delay : {100, 200, 250}) {
    Settle(consumer, {++number}, kFailed);
    CheckpointAndRestart();
    Wait(delay - 1);
    EXPECT_EQ(Counts(queue).delayed, 1);
    Wait(1);
    EXPECT_EQ(Counts(queue).unacknowledged, 1);
  }
  Settle(consumer, {++number}, kReturned);
  EXPECT_EQ(Counts(queue).unacknowledged, 1);
}

TEST_F(QueueTest, DuplicateIsConfirmedAndDroppedWhileItsIdIsRemembered) {
  config_.set_deduplicate(true);
  config_.set_deduplication_size(2);
  config_.set_deduplication_ttl_ms(100);
  const QueueId queue = Create();
  EXPECT_EQ(Publish(queue, "aX", {.deduplication_id = "1"}), "");
  Publish(queue, "bb");
  Publish(queue, "c", {.deduplication_id = "2"});
  CheckpointAndRestart();
  Publish(queue, "X", {.deduplication_id = "1"});
  Publish(queue, "d", {.deduplication_id = "3"});
  Publish(queue, "e", {.deduplication_id = "1"});
  Wait(100);
  Publish(queue, "fX", {.deduplication_id = "1"});
  EXPECT_EQ(Contents(queue), "abbcdef");
}

TEST_F(QueueTest, RefusedMessageIsNoDuplicateOfItself) {
  config_.set_deduplicate(true);
  config_.set_max_length(1);
  config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH);
  const QueueId queue = Create();
  Publish(queue, "a");
  EXPECT_EQ(Publish(queue, "b", {.deduplication_id = "1"}), "b");
  Get(queue);
  Publish(queue, "b", {.deduplication_id = "1"});
  EXPECT_EQ(Contents(queue), "b");
}

TEST_F(QueueTest, DelayedMessagesReachTheOutboxByDueTime) {
  config_.set_holds_delayed(true);
  const QueueId queue = Create();
  Publish(queue, "a", {.delay = Duration(30)});
  Publish(queue, std::string(300, 'z'), {.delay = Duration::max()});
  Publish(queue, "bc", {.delay = Duration(20)});
  Publish(queue, "d", {.delay = Duration(30)});
  CheckpointAndRestart();
  Wait(29);
  EXPECT_EQ(OutboxOf(queue), "bDcD");
  Wait(1);
  EXPECT_EQ(OutboxOf(queue), "bDcDaDdD");
  EXPECT_EQ(Counts(queue), (QueueCounts{.delayed = 300, .outbox = 4}));
  EXPECT_EQ(replica_.stalls(), 0);
}

TEST_F(QueueTest, DueMessagesEnterTheOutboxOnlyAsItEmpties) {
  constexpr uint64_t kCount = 20'000;
  config_.set_holds_delayed(true);
  const QueueId queue = Create();
  Publish(queue, std::string(kCount, 'a'), {.delay = Duration(10)});
  Wait(10);
  const uint64_t first = Counts(queue).outbox;
  EXPECT_LT(first, kCount);
  EXPECT_FALSE(shard().NextWakeup());
  Trim(queue, first);
  EXPECT_EQ(Counts(queue), QueueCounts{.outbox = kCount - first});
}

TEST_F(QueueTest, OutboxOutlivesItsQueueUntilItIsTrimmed) {
  const QueueId queue = Create();
  Publish(queue, "abc");
  Settle(Consume(queue), {2, 1}, kRejected);
  EXPECT_EQ(shard().TakeGrownOutboxes(), std::vector{queue});
  Delete(queue);
  CheckpointAndRestart();
  EXPECT_FALSE(shard().Contains(queue));
  EXPECT_EQ(shard().QueuesWithOutbox(), std::vector{queue});
  Trim(queue, 1);
  Trim(queue, 1);
  EXPECT_EQ(OutboxOf(queue), "aR");
  Trim(queue, 2);
  replica_.Checkpoint();
  EXPECT_EQ(shard().Config(queue), nullptr);
  EXPECT_EQ(replica_.segment_count(), 0);
}

TEST_F(QueueTest, MessageForwardedAgainByANewLeaderIsEnqueuedOnce) {
  const QueueId target = Create();
  Forward(target, "ab", 1, 1);
  CheckpointAndRestart();
  sender_.incarnation = Incarnation(2);
  EXPECT_EQ(Forward(target, "abc", 1, 1), "");
  EXPECT_EQ(Contents(target), "abc");
}

TEST_F(QueueTest, ForwardedMessageNeverOvertakesARefusedOne) {
  config_.set_max_length(1);
  config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH);
  const QueueId target = Create();
  EXPECT_EQ(Forward(target, "abc", 1, 1), "bc");
  Get(target);
  const SenderId old_leader = std::exchange(sender_, {Incarnation(2), 0});
  EXPECT_EQ(Forward(target, "b", 2, 2), "");
  const ConsumerId consumer = Consume(target);

  sender_ = old_leader;
  EXPECT_EQ(Forward(target, "d", 4, 1), "d");
  EXPECT_EQ(Forward(target, "bcd", 2, 2), "");
  EXPECT_EQ(Received(consumer), "bcd");
}

TEST_F(QueueTest, RefusalLapsesOnceTheSourceHasMovedOn) {
  config_.set_max_length_bytes(1);
  config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH);
  const QueueId target = Create();
  EXPECT_EQ(Forward(target, "ab", 1, 1), "b");
  Get(target);
  EXPECT_EQ(Forward(target, "c", 3, 3), "");
}

TEST_F(QueueTest, MessageReroutedBehindLaterOnesIsNoDuplicate) {
  const QueueId target = Create();
  Forward(target, "b", 2, 1);
  Forward(target, "de", 4, 1);
  CheckpointAndRestart();
  Forward(target, "cdef", 3, 2);
  Forward(target, "ab", 1, 1);
  EXPECT_EQ(Contents(target), "bdecf");
}

TEST_F(QueueTest, ForwardedMessageThatCouldNeverFitEntersTheEmptyQueue) {
  config_.set_max_length_bytes(0);
  config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH);
  const QueueId target = Create();
  EXPECT_EQ(Publish(target, "x"), "x");
  EXPECT_EQ(Forward(target, "ab", 1, 1), "b");
  EXPECT_EQ(Contents(target), "a");
}

TEST_F(QueueTest, DueMessagesWaitInLineAtAFullQueue) {
  config_.set_max_length(2);
  config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH);
  const QueueId target = Create();
  EXPECT_EQ(Forward(target, "abcde", 1, 1, {.delay = Duration(0)}), "");
  EXPECT_EQ(Received(Get(target)), "a");
  CheckpointAndRestart();
  EXPECT_EQ(Counts(target).ready, 2);
  EXPECT_EQ(Counts(target).delayed, 2);
  EXPECT_EQ(Publish(target, "x"), "x");
  EXPECT_EQ(Contents(target), "bcde");
  EXPECT_EQ(Counts(target).delayed, 0);
}

TEST_F(QueueTest, PeekingNeitherDelaysNorCountsNorDrops) {
  config_.set_delivery_limit(0);
  config_.set_delayed_retry(proto::QueueConfig::RETRY_ALL);
  config_.set_delayed_retry_min_ms(100);
  const QueueId queue = Create();
  Publish(queue, "ab");
  for (int i = 0; i < 3; ++i) Settle(Get(queue), {1}, Command::Settle::PEEKED);
  CheckpointAndRestart();
  EXPECT_EQ(Contents(queue), "a?b");
}

TEST_F(QueueTest, NewLengthLimitCutsTheBacklogAndNewTtlSparesIt) {
  const QueueId queue = Create();
  Publish(queue, "abcd");
  CheckpointAndRestart();
  config_.set_max_length(3);
  config_.set_message_ttl_ms(10);
  EXPECT_TRUE(shard().WouldReconfigure(queue, config_));
  Configure(queue);
  EXPECT_FALSE(shard().WouldReconfigure(queue, config_));
  EXPECT_EQ(shard().TakeConfiguredQueues(), std::vector{queue});
  Publish(queue, "e");
  Wait(20);
  EXPECT_EQ(Contents(queue), "cd");
  EXPECT_EQ(OutboxOf(queue), "aMbMeE");
}

TEST_F(QueueTest, DeadLettersKeepTheirRouteWhenDeadLetteringEnds) {
  config_.mutable_route()->set_exchange("graveyard");
  const QueueId queue = Create();
  Publish(queue, "ab");
  Settle(Get(queue), {1}, kRejected);
  config_.Clear();
  Configure(queue);
  Settle(Get(queue), {1}, kRejected);
  EXPECT_EQ(OutboxOf(queue), "aR");
  EXPECT_EQ(shard().Config(queue)->route().exchange(), "graveyard");
  EXPECT_FALSE(shard().WouldReconfigure(queue, config_));
}

TEST_F(QueueTest, NewExpiryCountsFromWhenItIsSet) {
  const QueueId queue = Create();
  Wait(1000);
  config_.set_expires_ms(100);
  Configure(queue);
  Wait(99);
  EXPECT_TRUE(shard().Contains(queue));
  Wait(1);
  EXPECT_FALSE(shard().Contains(queue));
}

TEST_F(QueueTest, CountersSurviveARestartAndActivityIsTakenOnce) {
  config_.set_single_active_consumer(true);
  const QueueId queue = Create();
  Publish(queue, "abcd");
  Settle(Get(queue), {1}, kReturned);
  const ConsumerId active = Consume(queue, 3);
  Consume(queue);
  Settle(active, {1}, kAcknowledged);
  Settle(active, {2}, kRejected);
  const ShardActivity activity = shard().TakeActivity();
  EXPECT_EQ(activity.queues_created, 1);
  EXPECT_EQ(activity.dead_lettered[static_cast<size_t>(message::OutboxReason::kRejected)], 1);
  EXPECT_EQ(shard().TakeActivity().queues_created, 0);

  CheckpointAndRestart();
  const QueueStats stats = shard().Stats(queue).value_or(QueueStats{});
  EXPECT_EQ(
      stats.counters,
      (QueueCounters{
          .published = 4, .delivered = 4, .fetched = 1, .redelivered = 1, .acknowledged = 1}));
  EXPECT_EQ(stats.counts.unacknowledged_body_bytes, 2);
  EXPECT_EQ(stats.active_consumer, (ConsumerRef{sender_, active}));
}

TEST_F(QueueTest, MarksOfSourcesThatCameAndWentAreForgotten) {
  const QueueId target = Create();
  const auto forward_from_new_sources = [&](size_t count) {
    for (size_t i = 0; i < count; ++i, ++source_.id) {
      batch_.AddForwarded({&target, 1}, {}, {source_, 1, 1});
    }
    Send();
    replica_.Checkpoint();
    return replica_.records().size();
  };
  const size_t after_burst = forward_from_new_sources(ForwardMarks::kAlwaysKept + 100);
  Wait(ForwardMarks::kIdleTime.count());
  EXPECT_EQ(forward_from_new_sources(200), after_burst - 100);
}

}  // namespace
}  // namespace quorate::queue
