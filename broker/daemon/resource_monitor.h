#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

#include "base/time.h"
#include "broker/management/monitoring/identity.h"

namespace quorate::daemon {

struct ResourceLimits {
  uint64_t memory = 0;
  uint64_t disk_free = 0;
};

struct ResourceUsage {
  uint64_t memory = 0;
  uint64_t disk_free = 0;
};

// 60% of the memory that the process may have, and a tenth of the disk, from 256 MiB (or a third of
// a small disk) to 1 GiB.
ResourceLimits DefaultLimits(const std::filesystem::path& data_directory);

// The share of their usual size that buffers may have, so that what they hold when an alarm begins
// still fits in a small memory or disk. The directory need not exist yet.
double BufferScale(const std::filesystem::path& data_directory,
                   std::optional<uint64_t> memory_limit);

// The allocator keeps freed blocks for reuse, which is fast, but after large messages comes to
// hundreds of mebibytes. With a small limit this has it give them back at once.
void FitAllocatorTo(uint64_t memory_limit);

ResourceUsage MeasureUsage(const std::filesystem::path& data_directory);

// Decides when publishers must wait. An alarm ends only a tenth away from its limit, so that a node
// at the limit does not block and unblock them all the time.
class ResourceAlarm {
 public:
  explicit ResourceAlarm(ResourceLimits limits) : limits_(limits) {}

  // Returns the reason if it has changed: empty once there is no alarm.
  std::optional<std::string> Update(ResourceUsage usage);

  bool low_on_memory() const { return low_on_memory_; }
  bool low_on_disk() const { return low_on_disk_; }

 private:
  ResourceLimits limits_;
  bool low_on_memory_ = false;
  bool low_on_disk_ = false;
};

// Measures the process and its disk, and raises and ends alarms.
class ResourceMonitor {
 public:
  // The directory must exist. An absent limit is the default.
  ResourceMonitor(std::filesystem::path data_directory, std::optional<uint64_t> memory_limit,
                  std::optional<uint64_t> disk_free_limit);

  // Returns the alarm's reason if it has changed, as ResourceAlarm does, and logs the change.
  std::optional<std::string> Check();
  // Until the next check, which comes sooner near the disk's limit.
  Duration Pause() const;

  const ResourceLimits& limits() const { return limits_; }
  // As of the last check. Thread-safe.
  management::Resources Latest() const;

 private:
  uint64_t CountFiles();

  const std::filesystem::path data_directory_;
  ResourceLimits limits_;
  ResourceAlarm alarm_;
  std::chrono::steady_clock::time_point next_file_count_;
  mutable std::mutex mutex_;
  management::Resources latest_;
};

}  // namespace quorate::daemon
