#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace quorate::cli {

struct ResourceLimits {
  uint64_t memory = 0;
  uint64_t disk_free = 0;
};

struct ResourceUsage {
  uint64_t memory = 0;
  uint64_t disk_free = 0;
};

// 60% of the memory that the process may have, and a tenth of the disk but at most 1 GiB.
ResourceLimits DefaultLimits(const std::filesystem::path& data_directory);

ResourceUsage MeasureUsage(const std::filesystem::path& data_directory);

// Decides when publishers must wait. An alarm ends only a tenth away from its limit, so that a node
// at the limit does not block and unblock them all the time.
class ResourceAlarm {
 public:
  explicit ResourceAlarm(ResourceLimits limits) : limits_(limits) {}

  // Returns the reason if it has changed: empty once there is no alarm.
  std::optional<std::string> Update(ResourceUsage usage);

  bool low_on_memory() const { return low_on_memory_; }

 private:
  ResourceLimits limits_;
  bool low_on_memory_ = false;
  bool low_on_disk_ = false;
};

}  // namespace quorate::cli
