#pragma once

#include <filesystem>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "broker/cluster/backup/stored_groups.h"

namespace quorate::cli {

// A backup on this machine, locked for as long as this lasts.
class BackupDirectory final : public cluster::OfflineDisk {
 public:
  static absl::StatusOr<std::unique_ptr<BackupDirectory>> Create(const std::filesystem::path& path);
  // Fails unless it is a backup that was finished.
  static absl::StatusOr<std::unique_ptr<BackupDirectory>> Open(const std::filesystem::path& path);

  BackupDirectory(std::filesystem::path path, std::unique_ptr<storage::Disk> disk)
      : path_(std::move(path)), disk_(std::move(disk)) {}

  std::shared_ptr<const storage::DiskView> View() override { return disk_->View(); }
  absl::Status Write(storage::DiskBatch batch) override;

 private:
  const std::filesystem::path path_;
  const std::unique_ptr<storage::Disk> disk_;
};

}  // namespace quorate::cli
