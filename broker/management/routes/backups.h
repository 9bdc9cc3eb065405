#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/functional/any_invocable.h"
#include "base/loop.h"

namespace quorate::storage {
class Disk;
}  // namespace quorate::storage

namespace quorate::management {

// The backups that are being read from this node. Use it only from `loop`.
class Backups {
 public:
  // Each keeps the disk from giving back the space of what is consumed meanwhile.
  static constexpr size_t kMost = 4;
  static constexpr Duration kIdleLimit = std::chrono::minutes(1);

  Backups(storage::Disk& disk, Loop& loop) : disk_(disk), loop_(loop) {}

  // Fixes the moment that the backup `id` shows. Returns false if too many are open.
  bool Begin(const std::string& id);

  // Pages are numbered from 0, and read once each, in turn. Returns false unless this is the next.
  bool Read(const std::string& id, uint64_t page, absl::AnyInvocable<void(std::string)> done);

 private:
  struct Backup;

  void AwaitRead(const std::string& id, std::shared_ptr<Backup> backup);

  storage::Disk& disk_;
  Loop& loop_;
  // A backup is null while a page of it is being read.
  std::map<std::string, std::shared_ptr<Backup>> open_;
};

}  // namespace quorate::management
