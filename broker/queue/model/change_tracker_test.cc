#include "broker/queue/model/change_tracker.h"

#include <gtest/gtest.h>

#include <optional>
#include <string>

namespace quorate::queue {
namespace {

TEST(ChangeTracker, PagesThatWereEncodedAheadAreEncodedAgainOnlyIfTouchedAgain) {
  std::string value = "old";
  int encoded = 0;
  const auto encode = [&](const RecordKey& /*key*/) {
    ++encoded;
    return std::optional(value);
  };
  ChangeTracker tracker;
  tracker.TouchPages(RecordKind::kReturned, 1, 0, {0, 10 * kPageSize});
  for (int slice = 1; slice <= 2; ++slice) {
    ASSERT_TRUE(tracker.RefreshSomePages(4, encode));
    EXPECT_EQ(encoded, 4 * slice);
  }
  value = "new";
  tracker.Touch({RecordKind::kReturned, 1, 0, 9});
  EXPECT_FALSE(tracker.RefreshSomePages(4, encode));
  tracker.Refresh(encode);
  EXPECT_EQ(encoded, 11);

  std::string saved;
  for (const StateRecord& record : tracker.TakeChanges()) saved += record.value->front();
  EXPECT_EQ(saved, "nnooooooon");
}

}  // namespace
}  // namespace quorate::queue
