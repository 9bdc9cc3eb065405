#include "broker/cli/settings/control_group.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace quorate::cli {
namespace {

namespace fs = std::filesystem;

// The file's leading positive numbers. "max" and -1 stand for no limit.
std::vector<uint64_t> ReadNumbers(const fs::path& path) {
  std::vector<uint64_t> numbers;
  std::ifstream file(path);
  for (int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

void Lower(std::optional<uint64_t>& limit, uint64_t value) {
  limit = std::min(limit.value_or(value), value);
}

void LowerToGroup(ControlGroupLimits& limits, const fs::path& group) {
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    for (const uint64_t bytes : ReadNumbers(group / name)) Lower(limits.memory, bytes);
  }
  std::vector<uint64_t> quota_and_period;
  for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    std::ranges::copy(ReadNumbers(group / name), std::back_inserter(quota_and_period));
  }
  if (quota_and_period.size() == 2) {
    Lower(limits.cores, (quota_and_period[0] + quota_and_period[1] - 1) / quota_and_period[1]);
  }
}

}  // namespace

ControlGroupLimits ReadControlGroupLimits(const fs::path& root) {
  ControlGroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // ID:CONTROLLERS:PATH. Version 2 names no controller, and is mounted without a folder for one.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    for (const std::string& controller : std::vector<std::string>(absl::StrSplit(fields[1], ','))) {
      // A container may have its own group mounted as the top, and then lacks the levels below.
      fs::path group = root / "sys/fs/cgroup" / controller;
      LowerToGroup(limits, group);
      for (const fs::path& level : fs::path(fields[2]).relative_path()) {
        LowerToGroup(limits, group /= level);
      }
    }
  }
  return limits;
}

uint64_t AllowedMemory() {
  const auto machine = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return std::min(machine, ReadControlGroupLimits().memory.value_or(UINT64_MAX));
}

uint32_t AllowedCores() {
  cpu_set_t cores;
  // It fails on a machine with more cores than the set can hold.
  const uint64_t count =
      sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
  return std::min(count, ReadControlGroupLimits().cores.value_or(count));
}

}  // namespace quorate::cli
