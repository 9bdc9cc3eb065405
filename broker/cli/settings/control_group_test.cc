#include "broker/cli/settings/control_group.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <string>

namespace quorate::cli {
namespace {

namespace fs = std::filesystem;

ControlGroupLimits LimitsOf(const std::string& memberships,
                            const std::map<std::string, std::string>& files) {
  const fs::path root = ::testing::TempDir() + "control-groups-" + std::to_string(getpid());
  const auto write = [&](const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  };
  write(root / "proc/self/cgroup", memberships);
  for (const auto& [name, text] : files) write(root / "sys/fs/cgroup" / name, text);
  const ControlGroupLimits limits = ReadControlGroupLimits(root);
  fs::remove_all(root);
  return limits;
}

TEST(ControlGroupTest, Version2ContainerSeesItsGroupAtTheTop) {
  EXPECT_EQ(LimitsOf("0::/", {{"memory.max", "1000"}, {"cpu.max", "150000 100000"}}),
            ControlGroupLimits({.memory = 1000, .cores = 2}));
}

TEST(ControlGroupTest, Version2ServiceIsBoundByItsSlice) {
  EXPECT_EQ(LimitsOf("0::/a.slice/b:c.service", {{"a.slice/memory.max", "3000"},
                                                 {"a.slice/cpu.max", "10000 100000"},
                                                 {"a.slice/b:c.service/memory.max", "max"},
                                                 {"a.slice/b:c.service/memory.high", "2000"},
                                                 {"a.slice/b:c.service/cpu.max", "400000 100000"},
                                                 {"other.slice/memory.max", "1"}}),
            ControlGroupLimits({.memory = 2000, .cores = 1}));
}

TEST(ControlGroupTest, Version1ContainerIsToldThePathOnTheHost) {
  EXPECT_EQ(LimitsOf("4:memory:/pods/a\n3:cpu,cpuacct:/pods/a\n1:name=systemd:/pods/a\n0::/",
                     {{"memory/memory.limit_in_bytes", "1000"},
                      {"cpu/cpu.cfs_quota_us", "300000"},
                      {"cpu/cpu.cfs_period_us", "100000"}}),
            ControlGroupLimits({.memory = 1000, .cores = 3}));
}

TEST(ControlGroupTest, Version1ServiceFindsItsGroupBelowTheTop) {
  EXPECT_EQ(
      LimitsOf("4:memory:/a/b\n3:cpu:/c", {{"memory/memory.limit_in_bytes", "9223372036854771712"},
                                           {"memory/a/b/memory.limit_in_bytes", "1000"},
                                           {"cpu/cpu.cfs_quota_us", "-1"},
                                           {"cpu/cpu.cfs_period_us", "100000"},
                                           {"cpu/c/cpu.cfs_quota_us", "100000"},
                                           {"cpu/c/cpu.cfs_period_us", "50000"}}),
      ControlGroupLimits({.memory = 1000, .cores = 2}));
}

TEST(ControlGroupTest, MayHaveNoLimits) {
  EXPECT_EQ(LimitsOf("0::/", {{"memory.max", "max"}, {"cpu.max", "max 100000"}}),
            ControlGroupLimits());
  EXPECT_EQ(LimitsOf("", {}), ControlGroupLimits());
}

}  // namespace
}  // namespace quorate::cli
