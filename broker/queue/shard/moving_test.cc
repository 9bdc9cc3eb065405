// Transactions, and the messages that leave a queue and find no target.

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "broker/queue/testing/scenario.h"

namespace quorate::queue {
namespace {

class MovingTest : public Scenario {
 protected:
  MovingTest() {
    config_.set_dead_letters(true);
    config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH);
    Command command;
    command.mutable_set_version()->set_version(kSafeMovesVersion);
    Call(command);
  }

  // Each letter is its own deduplication id.
  void AddCommit(const std::vector<QueueId>& queues, std::string_view letters) {
    ++commits_;
    for (const char& letter : letters) {
      const std::string_view body(&letter, 1);
      batch_.AddCommitted(queues, {.body = body, .deduplication_id = body}, commits_);
    }
  }

  // Returns the letters that were refused.
  std::string Commit(const std::vector<QueueId>& queues, std::string_view letters) {
    AddCommit(queues, letters);
    return SendAndListRefused(letters);
  }

  void RejectNext(QueueId queue) { Settle(Get(queue), {1}, kRejected); }

  void Return(QueueId queue, uint64_t number, const message::Record& record) {
    batch_.AddForwarded({&queue, 1}, record, {.number = number, .returns = true});
    Send();
  }

  void Keep(QueueId queue, uint64_t number, std::string_view letter) {
    Return(queue, number, {.body = letter, .demise = message::Demise{}});
  }

  void RetryKept(QueueId queue) {
    Command command;
    command.mutable_retry_kept()->set_queue(queue.value());
    Call(command);
  }

  Reply::Status DeleteIfEmpty(QueueId queue) { return Delete(queue, false, true).status(); }

 private:
  uint64_t commits_ = 0;
};

TEST_F(MovingTest, EachQueueTakesAllOfACommitOrNone) {
  const QueueId roomy = Create();
  config_.set_max_length(3);
  const QueueId short_queue = Create();
  config_.clear_max_length();
  config_.set_max_length_bytes(3);
  const QueueId small = Create();

  AddCommit({roomy, short_queue, small}, "ab");
  AddCommit({roomy, short_queue, small}, "cd");
  AddCommit({roomy, short_queue, small}, "e");
  EXPECT_EQ(SendAndListRefused("abcde"), "cd");
  EXPECT_EQ(Contents(roomy), "abcde");
  EXPECT_EQ(Contents(short_queue), "abe");
  EXPECT_EQ(Contents(small), "abe");
}

TEST_F(MovingTest, RefusedCommitIsDeadLetteredWhole) {
  config_.set_max_length(2);
  config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH_DLX);
  const QueueId queue = Create();
  EXPECT_EQ(Commit({queue}, "abc"), "abc");
  EXPECT_EQ(OutboxOf(queue), "aMbMcM");
  EXPECT_EQ(Contents(queue), "");
}

TEST_F(MovingTest, DuplicatesNeedNoRoomAndRefusedIdsAreNotRemembered) {
  config_.set_max_length(3);
  config_.set_deduplicate(true);
  const QueueId queue = Create();
  EXPECT_EQ(Commit({queue}, "a"), "");
  EXPECT_EQ(Commit({queue}, "bcd"), "bcd");
  EXPECT_EQ(Commit({queue}, "abbc"), "");
  EXPECT_EQ(Contents(queue), "abc");
}

TEST_F(MovingTest, WhatConsumersTakeOfACommitAtOnceNeedsNoRoom) {
  config_.set_max_length(1);
  const QueueId queue = Create();
  const ConsumerId first = Consume(queue, 2);
  const ConsumerId second = Consume(queue, 1);
  EXPECT_EQ(Commit({queue}, "vwxyz"), "vwxyz");
  EXPECT_EQ(Commit({queue}, "abcd"), "");
  EXPECT_EQ(Received(first) + Received(second), "acb");
  EXPECT_EQ(Counts(queue).ready, 1);
}

TEST_F(MovingTest, DeletedTargetRefusesOnlyWhatNeedsIt) {
  const QueueId target = Create();
  Delete(target);
  const auto forward = [&](bool needs_targets) {
    batch_.AddForwarded({&target, 1}, {}, {.number = 1, .needs_targets = needs_targets});
    return SendAndListRefused("a");
  };
  EXPECT_EQ(forward(false), "");
  EXPECT_EQ(forward(true), "a");
  EXPECT_EQ(Publish(target, "b"), "");
}

TEST_F(MovingTest, KeptLettersLeaveTheOutboxOnceAndOutlastARestartAndAPurge) {
  const QueueId queue = Create();
  Publish(queue, "abc");
  for (int i = 0; i < 3; ++i) RejectNext(queue);
  Keep(queue, 1, "a");
  Keep(queue, 2, "b");
  Keep(queue, 1, "a");
  EXPECT_EQ(OutboxOf(queue), "cR");
  EXPECT_EQ(Purge(queue), 0);
  CheckpointAndRestart();
  replica_.ExpectDiskMatches();
  EXPECT_EQ(Counts(queue), (QueueCounts{.outbox = 1, .kept = 2}));
  EXPECT_EQ(shard().Keepers(), std::vector{queue});

  RetryKept(queue);
  CheckpointAndRestart();
  EXPECT_EQ(OutboxOf(queue), "cRaKbK");
  Trim(queue, 3);
  EXPECT_EQ(DeleteIfEmpty(queue), Reply::NOT_EMPTY);
  Keep(queue, 5, "b");
  EXPECT_EQ(DeleteIfEmpty(queue), Reply::NOT_EMPTY);
  Delete(queue);
  replica_.Checkpoint();
  EXPECT_EQ(replica_.segment_count(), 0);
}

TEST_F(MovingTest, DeadLettersThatAreStillHereCountTowardTheLimitOfAQueueThatKeepsThem) {
  config_.set_keeps_dead_letters(true);
  for (const bool by_bytes : {false, true}) {
    config_.clear_max_length();
    by_bytes ? config_.set_max_length_bytes(3) : config_.set_max_length(3);
    const QueueId queue = Create();
    Publish(queue, "abc");
    RejectNext(queue);
    RejectNext(queue);
    Keep(queue, 1, "a");
    CheckpointAndRestart();
    EXPECT_EQ(Publish(queue, "d"), "d");
    Trim(queue, 2);
    EXPECT_EQ(Publish(queue, "ef"), "f");
    RetryKept(queue);
    EXPECT_EQ(Publish(queue, "g"), "g");
    Trim(queue, 3);
    EXPECT_EQ(Publish(queue, "hi"), "i");
  }
}

TEST_F(MovingTest, ReplayedMessageComesBackEvenToAFullQueueWhichIsNotEmptyMeanwhile) {
  config_.set_max_length(1);
  const QueueId queue = Create();
  Publish(queue, "a");
  Command command;
  command.mutable_replay()->set_queue(queue.value());
  command.mutable_replay()->add_messages(0);
  command.mutable_replay()->add_messages(1);
  Call(command);
  EXPECT_EQ(DeleteIfEmpty(queue), Reply::NOT_EMPTY);

  Publish(queue, "b");
  Return(queue, 1, {.body = "a"});
  Return(queue, 1, {.body = "a"});
  EXPECT_EQ(OutboxOf(queue), "");
  EXPECT_EQ(Contents(queue), "ba");
}

}  // namespace
}  // namespace quorate::queue
