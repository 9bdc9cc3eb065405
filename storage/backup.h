#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "storage/disk.h"

// Copies groups from the disks that have them to a new one, a page at a time.

namespace quorate::storage {

struct GroupPiece {
  DiskBatch changes;
  // Where the next piece starts. Empty after the last.
  std::string next;
};

// Reads a group from `position`, which is empty at first, and ends with the value that brings the
// piece to `about_bytes`. It leaves out the log that the checkpoint covers.
absl::StatusOr<GroupPiece> ReadGroupPiece(const DiskView& view, GroupId group,
                                          std::string_view position, size_t about_bytes);

DiskBatch CopyNodeRecords(const DiskView& view);

// A proto::BackupPage. `changes` deletes nothing.
std::string EncodeBackupPage(const DiskBatch& changes, bool last);

struct BackupStep {
  // It also marks the disk as an unfinished backup.
  DiskBatch changes;
  bool last = false;
};

// FailedPrecondition if the page is of another data format, and InvalidArgument if it is none.
absl::StatusOr<BackupStep> ParseBackupPage(std::string_view page);

enum class BackupState { kNone, kUnfinished, kWhole };

// A backup must not run as the node that it was taken from, which has voted since.
BackupState ReadBackupState(const DiskView& view);
void EraseBackupState(DiskBatch& batch);

// The backup is whole, shows all groups of `cluster` at one moment, and has no shard with a log.
void MarkAsCut(uint64_t cluster, DiskBatch& batch);
// False for a copy of one node's disk, which is what releases before cluster version 5 make.
bool IsCut(const DiskView& view, uint64_t cluster);

}  // namespace quorate::storage
