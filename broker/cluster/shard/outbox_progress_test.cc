#include "broker/cluster/shard/outbox_progress.h"

#include <gtest/gtest.h>

namespace quorate::cluster {
namespace {

class OutboxProgressTest : public ::testing::Test {
 protected:
  OutboxProgressTest() { progress_.SkipTo(1); }

  OutboxProgress progress_{[] {}};
  Instant now_;
};

TEST_F(OutboxProgressTest, FloorPassesOnlyWhatEveryShardHasAnswered) {
  progress_.OnSent({.shards = 2});
  progress_.OnSent({.shards = 1});
  progress_.OnSent({.shards = 0});
  progress_.OnApplied(1, 2, 0, /*refused=*/false);
  EXPECT_EQ(progress_.floor(), 1);
  progress_.OnApplied(1, 1, 0, /*refused=*/false);
  EXPECT_EQ(progress_.floor(), 4);
  EXPECT_TRUE(progress_.idle());
}

TEST_F(OutboxProgressTest, RefusedMessageIsSentAgainAloneOnceAllAreAnswered) {
  for (int i = 0; i < 3; ++i) progress_.OnSent({.shards = 1});
  progress_.OnApplied(1, 1, 0, /*refused=*/false);
  progress_.OnApplied(2, 1, 0, /*refused=*/true);
  EXPECT_EQ(progress_.Room(now_), 0);
  EXPECT_EQ(progress_.next(), 4);

  progress_.OnApplied(3, 1, 0, /*refused=*/false);
  EXPECT_EQ(progress_.Room(now_), 0);
  now_ += std::chrono::seconds(1);
  EXPECT_EQ(progress_.Room(now_), 1);
  EXPECT_EQ(progress_.next(), 2);

  progress_.OnSent({.shards = 1});
  progress_.OnApplied(2, 1, 0, /*refused=*/false);
  EXPECT_EQ(progress_.Room(now_), 2);
}

TEST_F(OutboxProgressTest, StrandedMessageReturnsOnlyOnceAllBeforeItHaveArrived) {
  progress_.OnSent({.shards = 1});
  progress_.OnStranded(SharedBytes("first try"));
  progress_.OnApplied(1, 1, 0, /*refused=*/true);
  EXPECT_EQ(progress_.Room(now_), 0);
  EXPECT_EQ(progress_.bytes_in_flight(), 0);

  progress_.OnSent({.shards = 1});
  progress_.OnStranded(SharedBytes("second try"));
  EXPECT_TRUE(progress_.TakeReturns().empty());
  progress_.OnApplied(1, 1, 0, /*refused=*/false);
  const auto returns = progress_.TakeReturns();
  ASSERT_EQ(returns.size(), 1);
  EXPECT_EQ(returns[0].number, 2);
  EXPECT_EQ(returns[0].record.view(), "second try");
  EXPECT_EQ(progress_.bytes_in_flight(), returns[0].cost());
}

TEST_F(OutboxProgressTest, TargetsHearOfNoFloorBeyondAMessageThatHasYetToReturn) {
  progress_.OnSent({.shards = 0});
  progress_.OnStranded(SharedBytes("stranded"));
  progress_.OnSent({.shards = 0});
  EXPECT_EQ(progress_.floor(), 4);
  EXPECT_EQ(progress_.floor_for_targets(), 2);
  const auto returns = progress_.TakeReturns();
  ASSERT_EQ(returns.size(), 1);
  EXPECT_EQ(progress_.floor_for_targets(), 2);
  progress_.OnReturned(returns[0].cost());
  EXPECT_EQ(progress_.floor_for_targets(), 4);
}

TEST_F(OutboxProgressTest, OneLargeMessageFillsTheWindow) {
  progress_.OnSent({.shards = 1, .bytes = OutboxProgress::kWindowBytes});
  EXPECT_EQ(progress_.Room(now_), 0);
  progress_.OnApplied(1, 1, OutboxProgress::kWindowBytes, /*refused=*/false);
  EXPECT_EQ(progress_.Room(now_), OutboxProgress::kWindowMessages);
}

}  // namespace
}  // namespace quorate::cluster
