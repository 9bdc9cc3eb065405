#include <gtest/gtest.h>

#include "broker/cli/testing/files.h"
#include "broker/daemon/file_watcher.h"
#include "broker/daemon/resource_monitor.h"

namespace quorate::daemon {
namespace {

using cli::FilesTest;
using cluster::Alarm;
using enum cluster::DiskShortage;

TEST(ResourceAlarmTest, StartsAtALimitAndEndsATenthAwayFromIt) {
  ResourceAlarm alarm({.memory = 1000, .disk_free = 100});
  EXPECT_EQ(alarm.Update({1000, 100}), std::nullopt);
  EXPECT_EQ(alarm.Update({1001, 100}), Alarm{"low on memory"});
  EXPECT_EQ(alarm.Update({901, 99}), (Alarm{"low on disk & memory", kBelowLimit}));
  EXPECT_EQ(alarm.Update({900, 109}), (Alarm{"low on disk", kBelowLimit}));
  EXPECT_EQ(alarm.Update({999, 109}), std::nullopt);
  EXPECT_EQ(alarm.Update({999, 110}), Alarm{""});
}

TEST(ResourceAlarmTest, MemoryIsTightWellBeforeTheAlarm) {
  ResourceAlarm alarm({.memory = 1000, .disk_free = 100});
  const auto is_tight_at = [&](uint64_t memory) {
    EXPECT_EQ(alarm.Update({memory, 100}), std::nullopt);
    return alarm.is_memory_tight();
  };
  EXPECT_FALSE(is_tight_at(700));
  EXPECT_TRUE(is_tight_at(701));
  EXPECT_TRUE(is_tight_at(601));
  EXPECT_FALSE(is_tight_at(600));
}

TEST(ResourceAlarmTest, IsSevereBelowHalfTheDisksLimit) {
  ResourceAlarm alarm({.memory = 1000, .disk_free = 100});
  EXPECT_EQ(alarm.Update({0, 50}), (Alarm{"low on disk", kBelowLimit}));
  EXPECT_EQ(alarm.Update({0, 49}), (Alarm{"low on disk", kSevere}));
  EXPECT_EQ(alarm.Update({0, 54}), std::nullopt);
  EXPECT_EQ(alarm.Update({0, 55}), (Alarm{"low on disk", kBelowLimit}));
}

TEST(ResourceAlarmTest, AnIdleProcessIsWithinTheDefaultMemoryLimit) {
  const ResourceUsage usage = MeasureUsage(::testing::TempDir());
  EXPECT_GT(usage.memory, 0);
  EXPECT_LT(usage.memory, DefaultLimits(::testing::TempDir()).memory);
}

TEST_F(FilesTest, WatcherLoadsAChangeOnceItHasSettled) {
  int loads = 0;
  FileWatcher watcher;
  const auto load = [&] { return ++loads == 2 ? absl::DataLossError("unfit") : absl::OkStatus(); };
  ASSERT_TRUE(watcher.Add("a file", {Write("file", "first"), ""}, load).ok());
  const auto loads_after_poll = [&] {
    watcher.Poll();
    return loads;
  };
  EXPECT_EQ(loads_after_poll(), 1);
  Write("file", "sec");
  EXPECT_EQ(loads_after_poll(), 1);
  Write("file", "second");
  EXPECT_EQ(loads_after_poll(), 1);
  EXPECT_EQ(loads_after_poll(), 2);
  EXPECT_EQ(loads_after_poll(), 2);
  Write("file", "third");
  watcher.Poll();
  EXPECT_EQ(loads_after_poll(), 3);
}

}  // namespace
}  // namespace quorate::daemon
