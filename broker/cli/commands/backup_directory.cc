#include "broker/cli/commands/backup_directory.h"

#include <system_error>

#include "broker/cli/commands/blocking_write.h"
#include "broker/cli/settings/values.h"
#include "broker/cluster/backup/verification.h"
#include "storage/format.h"
#include "storage/rocks/rocks_disk.h"

namespace quorate::cli {
namespace {

constexpr uint64_t kBufferBytes = 32 << 20;

// On a full disk, a store would wait for room for ever.
absl::Status CheckRoom(const std::filesystem::path& path, uint64_t bytes) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(path, error);
  if (error || space.available >= 2 * (bytes + kBufferBytes)) return absl::OkStatus();
  return Invalid("the disk of ", path.string(), " is too full: it has ",
                 FormatSize(space.available), " free");
}

}  // namespace

absl::StatusOr<std::unique_ptr<BackupDirectory>> BackupDirectory::Create(
    const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path existing = std::filesystem::absolute(path, error);
  while (existing.has_relative_path() && !std::filesystem::exists(existing, error)) {
    existing = existing.parent_path();
  }
  if (absl::Status room = CheckRoom(existing, 0); !room.ok()) return room;
  auto disk = storage::OpenRocksDisk({.directory = path, .buffer_bytes = kBufferBytes});
  if (!disk.ok()) return disk.status();
  if (absl::Status raised = (*disk)->RaiseFormat(storage::kDataFormat); !raised.ok()) return raised;
  return std::make_unique<BackupDirectory>(path, *std::move(disk));
}

absl::StatusOr<std::unique_ptr<BackupDirectory>> BackupDirectory::Open(
    const std::filesystem::path& path) {
  auto disk =
      storage::OpenRocksDisk({.directory = path, .create = false, .buffer_bytes = kBufferBytes});
  if (absl::IsNotFound(disk.status())) return Invalid(path.string(), " holds no backup");
  if (!disk.ok()) return disk.status();
  const absl::Status whole = cluster::CheckIsBackup(*(*disk)->View());
  if (!whole.ok()) return From(path.string(), whole);
  return std::make_unique<BackupDirectory>(path, *std::move(disk));
}

absl::Status BackupDirectory::Write(storage::DiskBatch batch) {
  uint64_t bytes = 0;
  for (const storage::DiskBatch::Change& change : batch.changes) {
    bytes += change.key.size();
    if (!change.value) continue;
    for (const SharedBytes& part : *change.value) bytes += part.size();
  }
  if (absl::Status room = CheckRoom(path_, bytes); !room.ok()) return room;
  WriteAndWait(*disk_, std::move(batch));
  return absl::OkStatus();
}

}  // namespace quorate::cli
