#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "raft/types.h"
#include "storage/disk.h"

// A Raft group's log and votes on disk. LoadGroup() reads them back at a restart.

namespace quorate::storage {

// Replaces any entries with the same indexes. Their data is not copied.
void PutEntries(GroupId group, std::span<const raft::Entry> entries, DiskBatch& batch);

// Deletes the entries [first, last], which may be none.
void DeleteEntries(GroupId group, Index first, Index last, DiskBatch& batch);

// Deletes every entry that `view` shows. The hard state and the vote floor stay.
void EraseLog(const DiskView& view, GroupId group, DiskBatch& batch);

void PutHardState(GroupId group, const raft::HardState& state, DiskBatch& batch);
void PutVoteFloor(GroupId group, raft::Position floor, DiskBatch& batch);

// Reads the entries [first, last], or as many as fit in `max_bytes` but at least one. Returns
// NotFound if `first` is not stored, and DataLoss if a later one is not.
absl::StatusOr<std::vector<raft::Entry>> ReadEntries(const DiskView& view, GroupId group,
                                                     Index first, Index last, size_t max_bytes);

// What is known of a stored entry without reading its data.
struct EntrySummary {
  Term term;
  size_t size = 0;
};

// Describes every entry after `base`. A hole is DataLoss.
absl::StatusOr<std::vector<EntrySummary>> SurveyLog(const DiskView& view, GroupId group,
                                                    Index base);

// Both are zero if they were never put.
absl::StatusOr<raft::HardState> ReadHardState(const DiskView& view, GroupId group);
absl::StatusOr<raft::Position> ReadVoteFloor(const DiskView& view, GroupId group);

}  // namespace quorate::storage
