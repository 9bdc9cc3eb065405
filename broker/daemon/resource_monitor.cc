#include "broker/daemon/resource_monitor.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <system_error>
#include <utility>

#include "base/heap.h"
#include "base/log.h"
#include "broker/cli/settings/control_group.h"

namespace quorate::daemon {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestDefaultDiskLimit = uint64_t{1} << 30;
// Room for the writes that are under way when the alarm starts, and for those that end it.
constexpr uint64_t kUsualLeastDiskLimit = uint64_t{256} << 20;
constexpr Duration kShortestPause{10};
constexpr Duration kLongestPause{100};
// Faster than publishers can fill a disk.
constexpr uint64_t kBytesFilledPerMillisecond = uint64_t{2} << 20;
// Counting files costs more the more there are, so each adds to the wait for the next count.
constexpr std::chrono::microseconds kPausePerFile{500};
constexpr double kRoomForFullBuffers = 1024 << 20;
// Deleted data is freed only after the buffers have been flushed, so this is somewhat more.
constexpr double kFullReserveBytes = 192 << 20;
constexpr double kLeastBufferScale = 1.0 / 32;

uint64_t PagesToBytes(uint64_t pages) { return pages * sysconf(_SC_PAGESIZE); }

// On an error every figure is the largest number, which raises no alarm.
fs::space_info DiskSpace(const fs::path& path) {
  std::error_code ignored;
  return fs::space(path, ignored);
}

std::string Describe(const cluster::Alarm& alarm) {
  if (alarm.reason.empty()) return "the alarm is over";
  const bool is_severe = alarm.disk == cluster::DiskShortage::kSevere;
  return Text(alarm.reason, ", so publishers are blocked",
              is_severe ? ", and dead letters and delayed messages wait" : "");
}

}  // namespace

uint64_t MemoryLimit(std::optional<uint64_t> given) {
  return given ? *given : cli::AllowedMemory() / 10 * 6;
}

ResourceLimits DefaultLimits(const fs::path& data_directory) {
  const uint64_t disk = DiskSpace(data_directory).capacity;
  return {MemoryLimit(std::nullopt), std::clamp(disk / 10, std::min(disk / 3, kUsualLeastDiskLimit),
                                                kLargestDefaultDiskLimit)};
}

double BufferScale(const fs::path& data_directory, std::optional<uint64_t> memory_limit) {
  std::error_code error;
  fs::path existing = fs::absolute(data_directory, error);
  while (existing.has_relative_path() && !fs::exists(existing, error)) {
    existing = existing.parent_path();
  }
  const ResourceLimits defaults = DefaultLimits(existing);
  // Memtables, unsaved messages and the windows of all groups come to about a quarter of the limit.
  const uint64_t room = std::min(memory_limit.value_or(defaults.memory) / 4, defaults.disk_free);
  return std::clamp(static_cast<double>(room) / kRoomForFullBuffers, kLeastBufferScale, 1.0);
}

ResourceUsage MeasureUsage(const fs::path& data_directory) {
  uint64_t mapped = 0;
  uint64_t resident = 0;
  // Pages of files, which the kernel can take back.
  uint64_t shared = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> shared;
  return {PagesToBytes(resident - shared), DiskSpace(data_directory).available};
}

std::optional<cluster::Alarm> ResourceAlarm::Update(ResourceUsage usage) {
  using cluster::DiskShortage;
  is_memory_tight_ = usage.memory > limits_.memory / 10 * (is_memory_tight_ ? 6 : 7);
  const bool memory = usage.memory > limits_.memory - (low_on_memory_ ? limits_.memory / 10 : 0);
  const auto is_below = [&](uint64_t limit, DiskShortage shortage) {
    return usage.disk_free < limit + (disk_ >= shortage ? limit / 10 : 0);
  };
  DiskShortage disk = DiskShortage::kNone;
  if (is_below(limits_.disk_free, DiskShortage::kBelowLimit)) disk = DiskShortage::kBelowLimit;
  if (is_below(limits_.disk_free / 2, DiskShortage::kSevere)) disk = DiskShortage::kSevere;
  if (memory == low_on_memory_ && disk == disk_) return std::nullopt;
  low_on_memory_ = memory;
  disk_ = disk;

  // RabbitMQ's words.
  if (!low_on_disk()) return cluster::Alarm{memory ? "low on memory" : ""};
  return cluster::Alarm{memory ? "low on disk & memory" : "low on disk", disk};
}

ResourceMonitor::ResourceMonitor(fs::path data_directory, std::optional<uint64_t> memory_limit,
                                 std::optional<uint64_t> disk_free_limit)
    : data_directory_(std::move(data_directory)),
      limits_{memory_limit.value_or(DefaultLimits(data_directory_).memory),
              disk_free_limit.value_or(DefaultLimits(data_directory_).disk_free)},
      alarm_(limits_),
      reserve_(data_directory_,
               std::llround(kFullReserveBytes * BufferScale(data_directory_, UINT64_MAX))) {}

std::optional<cluster::Alarm> ResourceMonitor::Check() {
  // What has been freed still counts until the allocator gives it back.
  if (alarm_.is_memory_tight()) TrimHeap();
  const ResourceUsage usage = MeasureUsage(data_directory_);
  reserve_.Tend(usage.disk_free, limits_.disk_free);
  std::optional<cluster::Alarm> alarm = alarm_.Update(usage);
  if (alarm) {
    Log(alarm->reason.empty() ? LogLevel::kInfo : LogLevel::kWarning, Describe(*alarm), ": ",
        usage.memory >> 20, " MiB of memory in use (--memory-limit is ", limits_.memory >> 20,
        " MiB), ", usage.disk_free >> 20, " MiB of disk free (--disk-free-limit is ",
        limits_.disk_free >> 20, " MiB)");
  }
  const uint64_t open_files = CountFiles();
  const std::lock_guard lock(mutex_);
  latest_ = {.memory_used = usage.memory,
             .memory_limit = limits_.memory,
             .disk_free = usage.disk_free,
             .disk_free_limit = limits_.disk_free,
             .memory_alarm = alarm_.low_on_memory(),
             .disk_alarm = alarm_.low_on_disk(),
             .open_files = open_files,
             .max_files = static_cast<uint64_t>(sysconf(_SC_OPEN_MAX))};
  return alarm;
}

Duration ResourceMonitor::Pause() const {
  const uint64_t free = Latest().disk_free;
  const uint64_t next_limit = limits_.disk_free / (alarm_.low_on_disk() ? 2 : 1);
  if (free < next_limit) return kLongestPause;
  const uint64_t room = free - next_limit;
  return std::clamp(Duration(room / kBytesFilledPerMillisecond), kShortestPause, kLongestPause);
}

management::Resources ResourceMonitor::Latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

uint64_t ResourceMonitor::CountFiles() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_file_count_) return Latest().open_files;
  std::error_code error;
  const int64_t count = std::distance(fs::directory_iterator("/proc/self/fd", error), {});
  if (error == std::errc::too_many_files_open) return sysconf(_SC_OPEN_MAX);
  next_file_count_ = now + std::chrono::seconds(1) + count * kPausePerFile;
  return count;
}

}  // namespace quorate::daemon
