#include "broker/queue/shard/browsing.h"

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "broker/queue/messages/schedules.h"
#include "broker/queue/testing/scenario.h"

namespace quorate::queue {
namespace {

using proto::BrowseQuestion;

class BrowsingTest : public Scenario {
 protected:
  std::string Look(QueueId queue, BrowseQuestion::State state = BrowseQuestion::READY,
                   uint64_t offset = 0, uint32_t count = 100) {
    BrowseQuestion question;
    question.mutable_among()->set_queue(queue.value());
    question.set_state(state);
    question.set_offset(offset);
    question.set_count(count);
    const BrowsedPage page = Browse(shard(), question);
    std::string letters;
    for (size_t i = 0; const proto::BrowsedMessage& message : page.answer.messages()) {
      letters += replica_.Body({queue, message.lane()}, message.id(), page.cached[i++].record);
    }
    return letters;
  }

  // Of the lowest priority.
  Reply Replay(QueueId queue, const std::vector<uint64_t>& ids) {
    Command command;
    command.mutable_replay()->set_queue(queue.value());
    for (const uint64_t id : ids) {
      command.mutable_replay()->add_messages(0);
      command.mutable_replay()->add_messages(id);
    }
    return Call(command);
  }
};

TEST_F(BrowsingTest, EveryPageOfReadyMessagesIsInTheOrderOfDelivery) {
  config_.set_max_priority(1);
  const QueueId queue = Create();
  Publish(queue, "cde");
  const ConsumerId taker = Consume(queue, /*prefetch=*/2);
  Cancel(taker, /*release=*/true);
  CheckpointAndRestart();
  Publish(queue, "ab", {.priority = 1});
  Publish(queue, "f");

  const uint64_t hash = shard().Hash();
  const std::string all = "abcdef";
  for (size_t offset = 0; offset <= all.size(); ++offset) {
    EXPECT_EQ(Look(queue, BrowseQuestion::READY, offset, 3), all.substr(offset, 3));
  }
  EXPECT_EQ(Look(queue, BrowseQuestion::READY, UINT64_MAX), "");
  EXPECT_EQ(shard().Hash(), hash);
  EXPECT_EQ(Contents(queue), "abc'd'ef");
}

TEST_F(BrowsingTest, HeldMessagesComeByAgeAndRetriesByDueTime) {
  config_.set_delayed_retry(proto::QueueConfig::RETRY_ALL);
  config_.set_delayed_retry_min_ms(100);
  const QueueId queue = Create();
  const ConsumerId first = Consume(queue);
  const ConsumerId second = Consume(queue);
  Publish(queue, "abcdef");
  Settle(second, {2}, kFailed);
  Wait(1);
  Settle(first, {1}, kFailed);

  EXPECT_EQ(Look(queue), "");
  EXPECT_EQ(Look(queue, BrowseQuestion::UNACKNOWLEDGED), "bcef");
  EXPECT_EQ(Look(queue, BrowseQuestion::UNACKNOWLEDGED, 1, 2), "ce");
  EXPECT_EQ(Look(queue, BrowseQuestion::DELAYED), "da");
  EXPECT_EQ(Look(queue, BrowseQuestion::DELAYED, 1), "a");
}

TEST_F(BrowsingTest, DueMessagesThatFoundNoRoomShowAsDelayed) {
  config_.set_max_length(2);
  config_.set_overflow(proto::QueueConfig::REJECT_PUBLISH);
  const QueueId queue = Create();
  ForwardMark mark{.source = {GroupId(9), QueueId(1)}};
  for (const char* body : {"a", "b", "c", "d"}) {
    ++mark.number;
    batch_.AddForwarded({&queue, 1}, {.body = body, .delay = Duration(0)}, mark);
  }
  Send();
  EXPECT_EQ(Look(queue), "ab");
  EXPECT_EQ(Look(queue, BrowseQuestion::DELAYED), "cd");
  EXPECT_EQ(Look(queue, BrowseQuestion::DELAYED, 1), "d");
}

TEST(DelayListingTest, AgreesWithTheOrderOfTakingAtEveryOffset) {
  ChangeTracker tracker;
  DelaySchedule schedule(QueueId(1), tracker);
  std::mt19937_64 random(1);
  constexpr uint64_t kCount = 5 * kPageSize;
  for (uint64_t id = 1; id <= kCount; ++id) schedule.Add(id, WallTime(Duration(random() % 40)));
  std::vector<std::vector<std::pair<WallTime, uint64_t>>> pages;
  pages.reserve(kCount + 1);
  for (uint64_t offset = 0; offset <= kCount; ++offset) pages.push_back(schedule.List(offset, 3));

  std::vector<std::pair<WallTime, uint64_t>> taken;
  while (schedule.size() > 0) {
    const WallTime due = schedule.NextDue();
    taken.emplace_back(due, schedule.TakeNext());
  }
  for (uint64_t offset = 0; offset <= kCount; ++offset) {
    const decltype(taken) expected(taken.data() + offset,
                                   taken.data() + std::min(kCount, offset + 3));
    ASSERT_EQ(pages[offset], expected) << offset;
  }
}

TEST_F(BrowsingTest, ReplayLeavesWhatItPassesOverInPlaceAndUnmarked) {
  const QueueId queue = Create();
  Publish(queue, "abcdef");
  CheckpointAndRestart();
  EXPECT_EQ(Replay(queue, {2, 5, 5, 7}).messages(), 2);
  EXPECT_EQ(Replay(queue, {2, 3}).messages(), 1);
  CheckpointAndRestart();

  EXPECT_EQ(OutboxOf(queue), "bBeBcB");
  EXPECT_EQ(Counts(queue), (QueueCounts{.ready = 3, .ready_body_bytes = 3, .outbox = 3}));
  EXPECT_EQ(Contents(queue), "adf");
}

TEST_F(BrowsingTest, ReplaySkipsWhatAConsumerHolds) {
  const QueueId queue = Create();
  Publish(queue, "ab");
  Get(queue);
  EXPECT_EQ(Replay(queue, {1, 2}).messages(), 1);
  EXPECT_EQ(OutboxOf(queue), "bB");
}

TEST_F(BrowsingTest, ReplayPassesOverOnlySoMany) {
  const QueueId queue = Create();
  Publish(queue, std::string(kMostPassedOver, 'a') + "bcd");
  EXPECT_EQ(Replay(queue, {kMostPassedOver + 2}).status(), Reply::TOO_DEEP);
  EXPECT_EQ(Replay(queue, {kMostPassedOver + 1}).messages(), 1);
  EXPECT_EQ(Replay(queue, {kMostPassedOver + 3}).status(), Reply::TOO_DEEP);
  EXPECT_EQ(OutboxOf(queue), "bB");
}

}  // namespace
}  // namespace quorate::queue
