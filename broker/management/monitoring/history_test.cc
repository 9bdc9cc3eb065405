#include "broker/management/monitoring/history.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "broker/management/monitoring/figures.h"

namespace quorate::management {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Figures Count(uint64_t count) {
  Figures figures;
  Add(figures, Figures::PUBLISHED, count);
  return figures;
}

// With no `vhosts`, the sum of all.
std::vector<uint64_t> Read(const History& history, int64_t first, int64_t last,
                           const std::vector<std::string>& vhosts = {}) {
  proto::SurveyQuestion::Scope scope;
  scope.set_all(vhosts.empty());
  scope.mutable_vhosts()->Add(vhosts.begin(), vhosts.end());
  proto::SurveyQuestion::Period period;
  period.set_first(first);
  period.set_last(last);
  const proto::History read = history.Read(scope, period);
  std::vector<uint64_t> counts;
  counts.reserve(read.samples_size());
  for (const Figures& sample : read.samples())
    counts.push_back(CountOf(sample, Figures::PUBLISHED));
  return counts;
}

TEST(HistoryTest, CountsHoldUntilTheyChangeAndNothingIsKnownBeforeTheFirst) {
  History history(History::Kind::kLevels);
  EXPECT_THAT(Read(history, 8, 14), IsEmpty());
  history.Record(10, {{"a", Count(1)}});
  history.Record(12, {{"a", Count(5)}, {"b", Count(2)}});
  history.Record(13, {{"b", Count(2)}});
  EXPECT_THAT(Read(history, 8, 14), ElementsAre(1, 1, 7, 2, 2));
  EXPECT_THAT(Read(history, 8, 14, {"a", "absent"}), ElementsAre(1, 1, 5, 0, 0));
}

TEST(HistoryTest, KeepsTenMinutesAndLittleMore) {
  History history(History::Kind::kTotals);
  for (uint64_t number = 1; number <= 1000; ++number) {
    history.Record(static_cast<int64_t>(number), {{"busy", Count(number)}, {"idle", Count(7)}});
  }
  const std::vector<uint64_t> busy = Read(history, 1, 1000, {"busy"});
  EXPECT_EQ(busy.front(), 876);
  EXPECT_EQ(busy.back(), 1000);
  EXPECT_EQ(Read(history, 1, 1000, {"idle"}), std::vector<uint64_t>(busy.size(), 7));
  EXPECT_THAT(Read(history, 1, 800), IsEmpty());
}

TEST(HistoryTest, TotalsNeverFallWhenAVirtualHostIsMadeAgain) {
  History history(History::Kind::kTotals);
  history.Record(1, {{"a", Count(9)}});
  history.Record(2, {{"", Count(9)}, {"a", Count(1)}});
  EXPECT_THAT(Read(history, 1, 2, {"a"}), ElementsAre(0, 1));
  EXPECT_THAT(Read(history, 1, 2), ElementsAre(9, 10));
}

TEST(HistoryTest, AClockThatIsSetBackOverwrites) {
  History history(History::Kind::kLevels);
  for (const int64_t number : {1, 2, 3}) history.Record(number, {{"a", Count(number)}});
  history.Record(2, {{"a", Count(8)}});
  EXPECT_THAT(Read(history, 1, 3), ElementsAre(1, 8, 8));
}

}  // namespace
}  // namespace quorate::management
