#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "storage/disk.h"

namespace quorate::storage {

struct RocksDiskOptions {
  std::filesystem::path directory;
  // If false, a missing or empty directory is NotFound.
  bool create = true;
  // The most that is written between two flushes. Until its flush ends it takes that much memory,
  // and twice that much disk.
  uint64_t buffer_bytes = 160 << 20;
  // The size of a bulk file. Two are being filled at any time.
  uint32_t bulk_file_bytes = 16 << 20;
  // How many threads share the bytes of a large commit.
  size_t writers = 1;
  // The process exits when a write has taken this long, unless it is waiting for room.
  Duration stall_limit = std::chrono::seconds(30);
  // The shortest time between two attempts to give back the space of deleted data.
  Duration reclaim_interval = std::chrono::seconds(5);
  // If set, told how long each synced write took, on the writer's thread.
  std::function<void(std::chrono::nanoseconds)> on_sync;
};

class RocksDisk : public Disk {
 public:
  // From then on it stores what only `format` allows, and older releases refuse the data. A new
  // store has the oldest format. It may block, and is for one thread at a time.
  virtual absl::Status RaiseFormat(int format) = 0;
};

// Opens and locks a node's data directory, creating it if need be. An error's message is one line
// for an operator: the cause, and what to do.
//
// While the file system is full, writes wait for room, and so does this call. The destructor
// finishes the waiting writes and jobs; no view may outlive it.
absl::StatusOr<std::unique_ptr<RocksDisk>> OpenRocksDisk(const RocksDiskOptions& options);

}  // namespace quorate::storage
