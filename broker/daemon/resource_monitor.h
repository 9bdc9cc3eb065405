#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

#include "base/time.h"
#include "broker/cluster/context/status.h"
#include "broker/daemon/disk_reserve.h"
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

// The one that was given, or the default.
uint64_t MemoryLimit(std::optional<uint64_t> given);

// What one loop's copy of the definitions may take. They all get two fifths of the limit, but even
// a tiny limit leaves room for some.
constexpr uint64_t DefinitionBytes(uint64_t memory_limit, size_t loops) {
  return std::max<uint64_t>(memory_limit / 5 * 2 / loops, 8 << 20);
}

// The share of their usual size that buffers may have, so that what they hold when an alarm begins
// still fits in a small memory or disk. The directory need not exist yet.
double BufferScale(const std::filesystem::path& data_directory,
                   std::optional<uint64_t> memory_limit);

ResourceUsage MeasureUsage(const std::filesystem::path& data_directory);

// Decides when publishers must wait. An alarm ends only a tenth away from its limit, so that a node
// at the limit does not block and unblock them all the time. Below half the disk's limit, the
// shortage is severe.
class ResourceAlarm {
 public:
  explicit ResourceAlarm(ResourceLimits limits) : limits_(limits) {}

  // Returns the alarm if it has changed.
  std::optional<cluster::Alarm> Update(ResourceUsage usage);

  // From 70% of the limit, until it is back at 60%.
  bool is_memory_tight() const { return is_memory_tight_; }
  bool low_on_memory() const { return low_on_memory_; }
  bool low_on_disk() const { return disk_ != cluster::DiskShortage::kNone; }

 private:
  ResourceLimits limits_;
  bool is_memory_tight_ = false;
  bool low_on_memory_ = false;
  cluster::DiskShortage disk_ = cluster::DiskShortage::kNone;
};

// Measures the process and its disk, and raises and ends alarms.
class ResourceMonitor {
 public:
  // The directory must exist. An absent limit is the default.
  ResourceMonitor(std::filesystem::path data_directory, std::optional<uint64_t> memory_limit,
                  std::optional<uint64_t> disk_free_limit);

  // Returns the alarm if it has changed, and logs the change.
  std::optional<cluster::Alarm> Check();
  // Until the next check, which comes sooner near the disk's limit.
  Duration Pause() const;

  bool is_memory_tight() const { return alarm_.is_memory_tight(); }
  const ResourceLimits& limits() const { return limits_; }
  // As of the last check. Thread-safe.
  management::Resources Latest() const;

 private:
  uint64_t CountFiles();

  const std::filesystem::path data_directory_;
  ResourceLimits limits_;
  ResourceAlarm alarm_;
  DiskReserve reserve_;
  std::chrono::steady_clock::time_point next_file_count_;
  mutable std::mutex mutex_;
  management::Resources latest_;
};

}  // namespace quorate::daemon
