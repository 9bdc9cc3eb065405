// Both ends of a move are in one shard here, which neither can tell.

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "broker/message/record.h"
#include "broker/queue/shard/queue.h"
#include "broker/queue/testing/scenario.h"

namespace quorate::queue {
namespace {

class Transit : public Scenario {
 protected:
  using Step = Command::Handover::Step;

  // The source's clock is `behind` that of the destination.
  QueueId CreateDestination(Duration behind = {}) {
    Command command;
    *command.mutable_create_queue()->mutable_config() = config_;
    command.mutable_create_queue()->set_source_time_ms(ToMilliseconds(now_ - behind));
    return QueueId(Call(command).queue());
  }

  // Their ids count from `first`. A space stands for one that is dead.
  Reply::Status Copy(QueueId to, uint64_t first, std::string_view letters,
                     WallTime deadline = kNever) {
    Command command;
    Command::CopyIn& copy = *command.mutable_copy_in();
    copy.set_queue(to.value());
    for (size_t i = 0; i < letters.size(); ++i) {
      if (letters[i] == ' ') continue;
      copy.add_ids(first + i);
      copy.add_deadlines(ToMilliseconds(deadline));
      message::AppendRecord({.body = letters.substr(i, 1)}, *copy.mutable_records());
    }
    return Call(command).status();
  }

  void Take(Step step, QueueId queue) {
    Command command;
    command.mutable_handover()->set_queue(queue.value());
    command.mutable_handover()->set_step(step);
    Apply(BatchOf(command));
  }

  Reply::Status LeaveParcel(QueueId from, QueueId to) {
    Command command;
    command.mutable_leave_parcel()->set_queue(to.value());
    *command.mutable_leave_parcel()->mutable_parcel() = shard().Pack(from);
    return Call(command).status();
  }

  void Arrive(QueueId to) {
    Command command;
    command.mutable_arrive()->set_queue(to.value());
    Apply(BatchOf(command));
  }

  // With a restart after each step.
  void HandOver(QueueId from, QueueId to) {
    Take(Command::Handover::SEAL, from);
    CheckpointAndRestart();
    ASSERT_EQ(LeaveParcel(from, to), Reply::OK);
    CheckpointAndRestart();
    Take(Command::Handover::DEPART, from);
    CheckpointAndRestart();
    Arrive(to);
    CheckpointAndRestart();
    replica_.ExpectDiskMatches();
  }

  bool IsAt(QueueId queue, proto::SavedTransit::Stage stage) {
    return shard().FindQueue(queue)->IsAt(stage);
  }
};

TEST_F(Transit, ABacklogArrivesInOrderAndGoesOn) {
  const QueueId from = Create();
  const QueueId to = CreateDestination();
  Publish(from, "abc");
  ASSERT_EQ(Copy(to, 1, "abc"), Reply::OK);
  HandOver(from, to);
  Publish(to, "d");
  EXPECT_EQ(Contents(to), "abcd");
  EXPECT_EQ(Counts(from).ready, 0);
}

TEST_F(Transit, AConsumerKeepsWhatItHoldsAndItsNumbers) {
  const QueueId from = Create();
  const QueueId to = CreateDestination();
  Publish(from, "abcd");
  const ConsumerId consumer = Consume(from, /*prefetch=*/2);
  ASSERT_EQ(Received(consumer), "ab");
  Copy(to, 1, "abcd");
  HandOver(from, to);
  EXPECT_EQ(Received(consumer), "");
  Settle(consumer, {1}, kAcknowledged);
  EXPECT_EQ(Received(consumer), "c");
  Cancel(consumer, /*release=*/true);
  EXPECT_EQ(Contents(to), "b'c'd");
}

TEST_F(Transit, WhatIsAcknowledgedDuringTheCopyDoesNotArrive) {
  const QueueId from = Create();
  const QueueId to = CreateDestination();
  Publish(from, "abcde");
  const ConsumerId consumer = Consume(from, /*prefetch=*/4);
  Settle(consumer, {2}, kAcknowledged);
  Copy(to, 1, "a cde");
  Settle(consumer, {1, 4}, kAcknowledged);
  Cancel(consumer, /*release=*/true);
  HandOver(from, to);
  EXPECT_EQ(Contents(to), "c'e'");
}

TEST_F(Transit, ADeadlineTravelsAsTimeRemaining) {
  constexpr Duration kBehind{60'000};
  config_.set_message_ttl_ms(1000);
  const QueueId from = Create();
  const QueueId to = CreateDestination(kBehind);
  Publish(from, "a");
  Copy(to, 1, "a", now_ + Duration(1000));
  HandOver(from, to);
  Wait(kBehind.count() + 900);
  EXPECT_EQ(Counts(to).ready, 1);
  Wait(200);
  EXPECT_EQ(Counts(to).ready, 0);
}

TEST_F(Transit, AParcelIsRefusedWhileAMessageIsMissing) {
  const QueueId from = Create();
  const QueueId to = CreateDestination();
  Publish(from, "ab");
  Copy(to, 1, "a");
  Take(Command::Handover::SEAL, from);
  EXPECT_EQ(LeaveParcel(from, to), Reply::OUTDATED);
}

TEST_F(Transit, CopiesMustRiseAndBeForADestination) {
  const QueueId to = CreateDestination();
  EXPECT_EQ(Copy(to, 5, "a"), Reply::OK);
  EXPECT_EQ(Copy(to, 5, "a"), Reply::OUTDATED);
  EXPECT_EQ(Copy(Create(), 1, "a"), Reply::OUTDATED);
}

TEST_F(Transit, AQueueThatChangedSinceItsSealDoesNotDepart) {
  const QueueId from = Create();
  Publish(from, "a");
  Take(Command::Handover::SEAL, from);
  ASSERT_TRUE(IsAt(from, proto::SavedTransit::SEALED));
  Publish(from, "b");
  Take(Command::Handover::DEPART, from);
  EXPECT_EQ(Contents(from), "ab");
}

TEST_F(Transit, AQueueWithDeadLettersOnTheirWayIsNotSealed) {
  config_.set_dead_letters(true);
  const QueueId from = Create();
  Publish(from, "a");
  Settle(Consume(from), {1}, kRejected);
  Take(Command::Handover::SEAL, from);
  EXPECT_FALSE(IsAt(from, proto::SavedTransit::SEALED));
}

TEST_F(Transit, ArrivingTwiceChangesNothing) {
  const QueueId from = Create();
  const QueueId to = CreateDestination();
  Publish(from, "a");
  Copy(to, 1, "a");
  HandOver(from, to);
  Publish(to, "b");
  Arrive(to);
  EXPECT_EQ(Contents(to), "ab");
}

TEST_F(Transit, ARepairKeepsTheListedQueuesAndReturnsWhatConsumersHeld) {
  const QueueId listed = Create();
  const QueueId unlisted = Create();
  Publish(listed, "ab");
  Consume(listed, /*prefetch=*/1);
  Command command;
  command.mutable_repair()->add_listed(listed.value());
  command.mutable_repair()->set_rebuilt_as(99);
  Apply(BatchOf(command));
  CheckpointAndRestart();
  EXPECT_EQ(shard().FindQueue(unlisted), nullptr);
  EXPECT_EQ(shard().rebuilt_as(), GroupId(99));
  EXPECT_EQ(Counts(listed).ready, 2);
}

}  // namespace
}  // namespace quorate::queue
