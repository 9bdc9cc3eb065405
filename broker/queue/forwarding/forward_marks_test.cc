#include "broker/queue/forwarding/forward_marks.h"

#include <gtest/gtest.h>

#include "broker/queue/messages/receipt_series.h"

namespace quorate::queue {

namespace {

class MarksOfLinks : public testing::Test {
 protected:
  // Returns whether the queue was given it.
  bool Offer(uint64_t series, uint64_t number, uint64_t floor = 0, bool has_room = true) {
    bool is_given = false;
    marks_.Offer(QueueId(1), {{GroupId(series), kLinkSource}, number, floor}, {}, {},
                 [&] { return is_given = has_room; });
    return is_given;
  }

  ChangeTracker tracker_;
  ForwardMarks marks_{tracker_};
};

TEST_F(MarksOfLinks, TakeEachReceiptOnceInAnyOrder) {
  EXPECT_TRUE(Offer(1, 7));
  EXPECT_FALSE(Offer(1, 5, 0, /*has_room=*/false));
  EXPECT_TRUE(Offer(1, 5));
  EXPECT_FALSE(Offer(1, 7));
  EXPECT_TRUE(Offer(2, 7));
  EXPECT_TRUE(Offer(1, 9, /*floor=*/100));
  EXPECT_FALSE(Offer(1, 8));
  EXPECT_TRUE(Offer(1, 10));
}

TEST_F(MarksOfLinks, PastTheirBoundsDoubleAndNeverDrop) {
  for (uint64_t run = 1; run <= ForwardMarks::kMostRunsOfLink + 1; ++run)
    ASSERT_TRUE(Offer(1, 2 * run));
  EXPECT_TRUE(Offer(1, 1));
  EXPECT_TRUE(Offer(1, 2));
  for (uint64_t series = 2; series <= ForwardMarks::kMostOfLinks + 1; ++series)
    ASSERT_TRUE(Offer(series, 1));
  EXPECT_TRUE(Offer(1, 100));
}

TEST(ReceiptSeries, AMessageKeepsItsSeriesUnderANewLeader) {
  ReceiptSeries series;
  series.Assign(/*id=*/1, /*current=*/10, /*first_live=*/1);
  series.Assign(1, 20, 1);
  series.Assign(2, 20, 1);
  EXPECT_EQ(series.Of(1), 10U);
  EXPECT_EQ(series.Of(2), 20U);
  EXPECT_EQ(series.Of(3), 0U);
}

}  // namespace

}  // namespace quorate::queue
