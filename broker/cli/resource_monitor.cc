#include "broker/cli/resource_monitor.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <system_error>

namespace quorate::cli {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestDefaultDiskLimit = uint64_t{1} << 30;

uint64_t PagesToBytes(uint64_t pages) { return pages * sysconf(_SC_PAGESIZE); }

// The machine's memory, or less if a control group says so.
uint64_t AllowedMemory() {
  uint64_t allowed = PagesToBytes(sysconf(_SC_PHYS_PAGES));
  const auto lower_to = [&](const fs::path& file) {
    if (uint64_t limit = 0; std::ifstream(file) >> limit) allowed = std::min(allowed, limit);
  };
  fs::path group = "/sys/fs/cgroup";
  lower_to(group / "memory/memory.limit_in_bytes");
  lower_to(group / "memory.max");
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const fs::path& level : fs::path(line.substr(4))) {
      group /= level;
      lower_to(group / "memory.max");
    }
  }
  return allowed;
}

// On an error every figure is the largest number, which raises no alarm.
fs::space_info DiskSpace(const fs::path& path) {
  std::error_code ignored;
  return fs::space(path, ignored);
}

}  // namespace

ResourceLimits DefaultLimits(const fs::path& data_directory) {
  return {AllowedMemory() / 10 * 6,
          std::min<uint64_t>(DiskSpace(data_directory).capacity / 10, kLargestDefaultDiskLimit)};
}

ResourceUsage MeasureUsage(const fs::path& data_directory) {
  uint64_t mapped = 0;
  uint64_t resident = 0;
  // Pages of files, which the kernel can take back.
  uint64_t shared = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> shared;
  return {PagesToBytes(resident - shared), DiskSpace(data_directory).available};
}

std::optional<std::string> ResourceAlarm::Update(ResourceUsage usage) {
  const bool memory = usage.memory > limits_.memory - (low_on_memory_ ? limits_.memory / 10 : 0);
  const bool disk =
      usage.disk_free < limits_.disk_free + (low_on_disk_ ? limits_.disk_free / 10 : 0);
  if (memory == low_on_memory_ && disk == low_on_disk_) return std::nullopt;
  low_on_memory_ = memory;
  low_on_disk_ = disk;
  // RabbitMQ's words.
  if (memory && disk) return "low on disk & memory";
  if (memory) return "low on memory";
  return disk ? "low on disk" : "";
}

}  // namespace quorate::cli
