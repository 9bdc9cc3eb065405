#include "broker/queue/consumers/reserves.h"

#include <gtest/gtest.h>

#include <string>

#include "broker/queue/shard/browsing.h"
#include "broker/queue/testing/scenario.h"

namespace quorate::queue {
namespace {

// Received() has all that a consumer's node was sent, reserved or not.
class ReservesTest : public Scenario {
 protected:
  using Recall = proto::ShardEvent::Recall;

  void Upgrade(uint32_t version = kLookAheadVersion) {
    Command command;
    command.mutable_set_version()->set_version(version);
    Call(command);
  }
  void LookAhead(ConsumerId consumer, uint32_t count) {
    Command command;
    command.mutable_look_ahead()->set_consumer(consumer.value());
    command.mutable_look_ahead()->set_count(count);
    Call(command);
  }
  static Command ReturnCommand(ConsumerId consumer, uint64_t handed) {
    Command command;
    command.mutable_return_reserve()->set_consumer(consumer.value());
    command.mutable_return_reserve()->set_handed(handed);
    return command;
  }
  uint64_t Return(ConsumerId consumer, uint64_t handed = 0) {
    return Call(ReturnCommand(consumer, handed)).returned_from();
  }

  // With these messages, and `worker_` at a prefetch of 1 asking for three more.
  void Start(std::string_view letters, message::Record record = {}) {
    Upgrade();
    queue_ = Create();
    Publish(queue_, letters, record);
    worker_ = Consume(queue_, /*prefetch=*/1);
    LookAhead(worker_, 3);
  }

  // These two are of the last batch.
  uint32_t NewlyReserved() const {
    uint32_t count = 0;
    for (const proto::ShardEvent& event : events_) count += event.deliveries().reserved();
    return count;
  }
  Urgency Recalled() const {
    Urgency urgency = Recall::NONE;
    for (const proto::ShardEvent& event : events_) {
      if (event.recall().consumer() == worker_.value()) urgency = event.recall().urgency();
    }
    return urgency;
  }

  std::string Browsed(proto::BrowseQuestion::State state, bool exact_ranges = false) {
    proto::BrowseQuestion question;
    question.mutable_among()->set_queue(queue_.value());
    question.set_state(state);
    question.set_exact_ranges(exact_ranges);
    question.set_count(100);
    const BrowsedPage page = Browse(shard(), question);
    std::string letters;
    for (size_t i = 0; const proto::BrowsedMessage& message : page.answer.messages()) {
      letters += replica_.Body({queue_, message.lane()}, message.id(), page.cached[i++].record);
    }
    return letters;
  }

  QueueId queue_;
  ConsumerId worker_;
};

TEST_F(ReservesTest, ReservedMessagesCountAsReadyUntilTheClientHasRoom) {
  Start("abcdefg");
  EXPECT_EQ(NewlyReserved(), 3);
  EXPECT_EQ(Received(worker_), "abcd");
  CheckpointAndRestart();
  EXPECT_EQ(Counts(queue_), (QueueCounts{.ready = 6,
                                         .ready_body_bytes = 6,
                                         .unacknowledged = 1,
                                         .unacknowledged_body_bytes = 1,
                                         .consumers = 1}));
  EXPECT_EQ(shard().Stats(queue_)->counters.delivered, 1);

  // The second was still reserved when this batch began.
  Settle(worker_, {1, 2}, kAcknowledged);
  EXPECT_EQ(NewlyReserved(), 2);
  EXPECT_EQ(Received(worker_), "ef");
  EXPECT_EQ(Counts(queue_).ready, 4);
  EXPECT_EQ(Counts(queue_).unacknowledged, 1);
  EXPECT_EQ(shard().Stats(queue_)->counters.delivered, 3);
  EXPECT_EQ(shard().Stats(queue_)->counters.acknowledged, 2);
}

TEST_F(ReservesTest, BrowsingShowsReservedMessagesAsReadyAndInTheirPlaces) {
  Start("abcdefg");
  const ConsumerId other = Consume(queue_, /*prefetch=*/1);
  Cancel(other, /*release=*/true);
  EXPECT_EQ(Browsed(proto::BrowseQuestion::READY), "bcdefg");
  EXPECT_EQ(Browsed(proto::BrowseQuestion::READY, /*exact_ranges=*/true), "bcdefg");
  EXPECT_EQ(Browsed(proto::BrowseQuestion::UNACKNOWLEDGED), "a");
}

TEST_F(ReservesTest, EarlierVersionReservesNothingAndStoresNothing) {
  Upgrade(kLookAheadVersion - 1);
  queue_ = Create();
  Publish(queue_, "abc");
  worker_ = Consume(queue_, /*prefetch=*/1);
  LookAhead(worker_, 3);
  Upgrade();
  Settle(worker_, {1}, kAcknowledged);
  EXPECT_EQ(Received(worker_), "ab");
}

TEST_F(ReservesTest, WorkersShareTheBacklogAndTheLastMessageStaysForEither) {
  Start("ab");
  Return(worker_);
  const ConsumerId other = Consume(queue_, /*prefetch=*/1);
  LookAhead(worker_, 8);
  LookAhead(other, 8);
  Received(worker_);
  Publish(queue_, "cdefg");
  EXPECT_EQ(Received(worker_), "ce");
  EXPECT_EQ(Received(other), "bdf");
}

TEST_F(ReservesTest, IdleConsumerGetsTheReserveOfAStuckOneUnmarked) {
  Start("abcde");
  sender_ = {Incarnation(2), 0};
  const ConsumerId idle = Consume(queue_);
  EXPECT_EQ(Received(idle), "e");
  EXPECT_EQ(Recalled(), Recall::UNLESS_HANDED_SOON);
  CheckpointAndRestart();
  Publish(queue_, "f");
  EXPECT_EQ(Recalled(), Recall::NONE);

  sender_ = {Incarnation(1), 0};
  EXPECT_EQ(Return(worker_), 2);
  EXPECT_EQ(Received(idle), "fbcd");
}

TEST_F(ReservesTest, ConsumerThatWaitsForALoanIsIdleToo) {
  Start("abcd");
  consume_.mutable_limits()->set_needs_loans(true);
  Consume(queue_);
  EXPECT_EQ(Recalled(), Recall::UNLESS_HANDED_SOON);
}

TEST_F(ReservesTest, ClosingWorkerHasMarkedOnlyWhatItWasHanded) {
  Start("abcde");
  batch_.AddSettle(worker_, 1, kAcknowledged);
  batch_.AddCommand(ReturnCommand(worker_, /*handed=*/2));
  Cancel(worker_, /*release=*/true);
  EXPECT_EQ(Contents(queue_), "b'cde");
}

TEST_F(ReservesTest, WorkerThatAcknowledgesAndClosesAtOnceHasNothingMarked) {
  Start("abcde");
  batch_.AddSettle(worker_, 1, kAcknowledged);
  batch_.AddCommand(ReturnCommand(worker_, /*handed=*/0));
  Cancel(worker_, /*release=*/true);
  EXPECT_EQ(Contents(queue_), "bcde");
}

TEST_F(ReservesTest, MessageForWhichTheShardHasSeenRoomIsNotReturned) {
  Start("abcd");
  Settle(worker_, {1}, kAcknowledged);
  EXPECT_EQ(Return(worker_, /*handed=*/0), 3);
  EXPECT_EQ(Contents(queue_), "cd");
}

TEST_F(ReservesTest, LostNodesReserveIsMarkedButCountsTowardNoDeliveryLimit) {
  config_.set_delivery_limit(0);
  config_.set_dead_letters(true);
  Start("abcde");
  CheckpointAndRestart();
  End(1);
  sender_ = {Incarnation(2), 0};
  EXPECT_EQ(OutboxOf(queue_), "aL");
  EXPECT_EQ(Contents(queue_), "b'c'd'e");
}

TEST_F(ReservesTest, GetWaitsForTheReserveAndTakesTheHead) {
  Start("abcde");
  EXPECT_EQ(Received(Get(queue_)), "");
  EXPECT_EQ(reply_.status(), Reply::RECALLING);
  EXPECT_EQ(Recalled(), Recall::AT_ONCE);
  CheckpointAndRestart();
  Return(worker_);
  LookAhead(worker_, 3);
  EXPECT_EQ(NewlyReserved(), 0);
  EXPECT_EQ(Received(Get(queue_)), "b");
  EXPECT_EQ(reply_.messages(), 3);

  Wait(1000);
  Settle(worker_, {1}, kAcknowledged);
  EXPECT_EQ(NewlyReserved(), 2);
}

TEST_F(ReservesTest, PurgeWaitsForTheReserveAndTakesItToo) {
  Start("abcde");
  Purge(queue_);
  EXPECT_EQ(reply_.status(), Reply::RECALLING);
  EXPECT_EQ(Counts(queue_).ready, 4);
  Return(worker_);
  EXPECT_EQ(Purge(queue_), 4);
  EXPECT_EQ(Counts(queue_).unacknowledged, 1);
}

TEST_F(ReservesTest, ReplayWaitsForTheReserve) {
  Start("abcde");
  Command replay;
  replay.mutable_replay()->set_queue(queue_.value());
  replay.mutable_replay()->add_messages(0);
  replay.mutable_replay()->add_messages(3);
  EXPECT_EQ(Call(replay).status(), Reply::RECALLING);
  Return(worker_);
  EXPECT_EQ(Call(replay).messages(), 1);
  EXPECT_EQ(OutboxOf(queue_), "cB");
}

TEST_F(ReservesTest, QueueWithAReserveIsNotEmptyAndIsDeletedWithIt) {
  Start("abc");
  EXPECT_EQ(Delete(queue_, /*if_unused=*/false, /*if_empty=*/true).status(), Reply::NOT_EMPTY);
  EXPECT_EQ(Delete(queue_).messages(), 2);
  EXPECT_EQ(Return(worker_), 0);
  CheckpointAndRestart();
  EXPECT_EQ(replica_.segment_count(), 0);
}

TEST_F(ReservesTest, HigherPriorityOvertakesAndEndsLookAheadForGood) {
  config_.set_max_priority(2);
  Start("abc", {.priority = 1});
  EXPECT_EQ(Received(worker_), "abc");
  Publish(queue_, "z", {.priority = 2});
  EXPECT_EQ(Recalled(), Recall::AT_ONCE);
  EXPECT_EQ(Browsed(proto::BrowseQuestion::READY), "zbc");
  Return(worker_);
  Settle(worker_, {1}, kAcknowledged);
  LookAhead(worker_, 3);
  EXPECT_EQ(Received(worker_), "z");
}

TEST_F(ReservesTest, MessageThatMayExpireSoonIsNotReserved) {
  Start("ab", {.ttl = Duration(60'000)});
  Publish(queue_, "c", {.ttl = Duration(5000)});
  Publish(queue_, "d");
  EXPECT_EQ(Received(worker_), "ab");
  Wait(5001);
  EXPECT_EQ(Counts(queue_).ready, 2);
}

TEST_F(ReservesTest, NewLengthLimitCountsTheReserveAndEndsIt) {
  Start("abcd");
  config_.set_max_length(4);
  config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH);
  Configure(queue_);
  EXPECT_EQ(Recalled(), Recall::AT_ONCE);
  EXPECT_EQ(Publish(queue_, "ef"), "f");
  Return(worker_);
  LookAhead(worker_, 3);
  EXPECT_EQ(NewlyReserved(), 0);
}

TEST_F(ReservesTest, NewLengthLimitDropsTheReserveAsTheHead) {
  Start("abcdef");
  config_.set_max_length(3);
  Configure(queue_);
  Return(worker_);
  EXPECT_EQ(Contents(queue_), "def");
}

TEST_F(ReservesTest, RequeuedMessageGoesBeforeTheReserveOfASingleConsumer) {
  Upgrade();
  queue_ = Create();
  Publish(queue_, "abcdef");
  const ConsumerId getter = Get(queue_);
  worker_ = Consume(queue_, /*prefetch=*/1);
  LookAhead(worker_, 3);
  EXPECT_EQ(Received(worker_), "bcde");
  Settle(getter, {1}, kReturned);
  EXPECT_EQ(Recalled(), Recall::AT_ONCE);
  Return(worker_);
  Settle(worker_, {1}, kAcknowledged);
  EXPECT_EQ(Received(worker_), "a'");
}

TEST_F(ReservesTest, ConsumerOfHigherPriorityEndsTheLookAheadOfOthers) {
  Start("abcdef");
  consume_.set_priority(1);
  Consume(queue_, /*prefetch=*/1);
  EXPECT_EQ(Recalled(), Recall::AT_ONCE);
  Return(worker_);
  LookAhead(worker_, 3);
  EXPECT_EQ(NewlyReserved(), 0);
}

TEST_F(ReservesTest, SingleActiveConsumerPassesItsReserveOnInOrder) {
  config_.set_single_active_consumer(true);
  Start("abcde");
  const ConsumerId standby = Consume(queue_);
  EXPECT_EQ(Recalled(), Recall::NONE);
  batch_.AddCommand(ReturnCommand(worker_, /*handed=*/0));
  Cancel(worker_, /*release=*/true);
  EXPECT_EQ(Received(standby), "a'bcde");
}

TEST_F(ReservesTest, ReserveIsBoundedInMessagesAndInBytes) {
  Start(std::string(300, 'a'));
  LookAhead(worker_, UINT32_MAX);
  EXPECT_EQ(Received(worker_).size(), 1 + kMostReservedMessages);

  Return(worker_);
  Purge(queue_);
  const std::string body(kMostReservedCost / 3, 'b');
  for (int i = 0; i < 5; ++i) batch_.AddMessage({&queue_, 1}, {.body = body});
  LookAhead(worker_, UINT32_MAX);
  EXPECT_EQ(NewlyReserved(), 2);
}

TEST_F(ReservesTest, ReserveFitsTheWindowAndLeavesItWhenItReturns) {
  consume_.set_window_cut(kConsumerWindow - (7 * DeliveryCost(0) / 2));
  Start("abcde");
  EXPECT_EQ(NewlyReserved(), 2);
  Return(worker_);
  LookAhead(worker_, 3);
  EXPECT_EQ(NewlyReserved(), 2);
}

TEST_F(ReservesTest, OnlySoManyConsumersOfAQueueLookAhead) {
  Start(std::string(500, 'a'));
  for (size_t members = 1; members <= Reserves::kMostMembers; ++members) {
    LookAhead(Consume(queue_, /*prefetch=*/1), 1);
    EXPECT_EQ(NewlyReserved(), members < Reserves::kMostMembers ? 1 : 0);
  }
}

}  // namespace
}  // namespace quorate::queue
