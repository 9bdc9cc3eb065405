#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "storage/disk.h"

// Copies one view of a disk to another disk, a page at a time.

namespace quorate::storage {

class BackupReader {
 public:
  explicit BackupReader(std::shared_ptr<const DiskView> view) : view_(std::move(view)) {}

  bool finished() const { return space_ == kSpaceCount; }

  // An encoded proto::BackupPage, which ends with the item that brings it to `about_bytes`.
  std::string NextPage(size_t about_bytes);

 private:
  std::shared_ptr<const DiskView> view_;
  size_t space_ = 0;
  std::string next_key_;
};

enum class BackupState { kNone, kUnfinished, kWhole };

struct BackupStep {
  // It also marks the disk as a backup, which is whole after the last.
  DiskBatch changes;
  size_t bytes = 0;
  bool last = false;
};

// FailedPrecondition if the page is of another data format, and InvalidArgument if it is none.
absl::StatusOr<BackupStep> ParseBackupPage(std::string_view page);

// A backup must not run as the node that it was taken from, which has voted since.
BackupState ReadBackupState(const DiskView& view);
void EraseBackupState(DiskBatch& batch);

}  // namespace quorate::storage
