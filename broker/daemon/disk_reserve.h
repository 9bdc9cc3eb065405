#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <utility>

#include "storage/rocks/file.h"

namespace quorate::daemon {

// Room on the data disk that is given up when the disk is full all the same, so that a purge or a
// delete can still be written. Its file has no name, so a restart gets the room too.
class DiskReserve {
 public:
  DiskReserve(std::filesystem::path directory, uint64_t bytes)
      : directory_(std::move(directory)), bytes_(bytes) {}

  // Gives it up when little is `free`, and takes it once that leaves more than `alarm_limit`.
  void Tend(uint64_t free, uint64_t alarm_limit);

 private:
  const std::filesystem::path directory_;
  const uint64_t bytes_;
  std::optional<storage::File> file_;
  bool is_impossible_ = false;
};

}  // namespace quorate::daemon
