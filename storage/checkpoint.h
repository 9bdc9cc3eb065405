#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "base/state_record.h"
#include "raft/host.h"
#include "raft/types.h"
#include "storage/disk.h"

// The saved state of a group's state machine. Put a checkpoint, its records, its segments and the
// deletion of the log that it replaces in one batch.

namespace quorate::storage {

struct Checkpoint {
  raft::Position applied;
  raft::Configuration configuration;
  // The entry just before the first one that is kept. It is at most `applied`.
  raft::Position log_base;

  bool operator==(const Checkpoint&) const = default;
};

void PutCheckpoint(GroupId group, const Checkpoint& checkpoint, DiskBatch& batch);

// Takes the group off ListGroups().
void EraseCheckpoint(GroupId group, DiskBatch& batch);

// Returns NotFound if there is none.
absl::StatusOr<Checkpoint> ReadCheckpoint(const DiskView& view, GroupId group);

// The groups that have a checkpoint, in order. So put one, at index zero, with a new group.
std::vector<GroupId> ListGroups(const DiskView& view);

// Puts the records that have a value, and erases the others.
void PutRecords(GroupId group, std::vector<StateRecord> records, DiskBatch& batch);

// Erases every record that `view` shows.
void EraseRecords(const DiskView& view, GroupId group, DiskBatch& batch);

struct RecordPage {
  std::vector<StateRecord> records;
  // Whether the group has no later record.
  bool last = true;
};

// Reads records in key order, from the first or from the one after `after`, until they come to
// `about_bytes`. A page that is not the last has at least one.
RecordPage ReadRecords(const DiskView& view, GroupId group, std::optional<std::string_view> after,
                       size_t about_bytes);

struct LoadedGroup {
  // Without a checkpoint, only the hard state and the vote floor are set.
  bool has_checkpoint = false;
  raft::StoredState raft;
  // The term of the entry at raft.applied.
  Term applied_term;
  // The size of each stored entry's data, from raft.base.index + 1.
  std::vector<size_t> entry_sizes;
  // In key order.
  std::vector<StateRecord> records;
};

// Reads what a restart needs, which leaves out the data of entries up to the checkpoint. Returns
// DataLoss if the log has a hole or does not reach the checkpoint.
absl::StatusOr<LoadedGroup> LoadGroup(const DiskView& view, GroupId group);

}  // namespace quorate::storage
