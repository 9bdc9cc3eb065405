#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "broker/cluster/backup/stored_groups.h"

namespace quorate::cluster {

struct MessageCount {
  uint64_t messages = 0;
  uint64_t body_bytes = 0;
};

struct BackupContents {
  struct Queue {
    std::string vhost;
    std::string name;
    MessageCount count;
  };

  // The node that a recovery makes of it.
  std::string node_name;
  // See storage::IsCut().
  bool is_cut = false;
  // The durable ones, by virtual host and name.
  std::vector<Queue> queues;
  // With those in delayed exchanges, and the dead letters of deleted queues.
  MessageCount total;
};

// Told how many bytes of bodies have been read so far.
using ReadProgress = absl::FunctionRef<void(uint64_t bytes)>;

// Fails unless the disk is a backup that was finished.
absl::Status CheckIsBackup(const storage::DiskView& view);

// Loads every group of a finished backup, and reads every live message.
absl::StatusOr<BackupContents> VerifyBackup(const storage::DiskView& view, ReadProgress progress);

// For a disk that has all the pages of a backup. Applies the shards' logs, verifies the result, and
// only then marks it as whole.
absl::StatusOr<BackupContents> FinishBackup(OfflineDisk& disk, ReadProgress progress);

}  // namespace quorate::cluster
