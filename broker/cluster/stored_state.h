#pragma once

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "proto/cluster.pb.h"
#include "storage/disk.h"

// How a node and its groups first come to be on disk, and how a group leaves it.

namespace quorate::cluster {

// Its id is zero if the node has never started.
absl::StatusOr<proto::Identity> ReadIdentity(const storage::DiskView& view);
void PutIdentity(const proto::Identity& identity, storage::DiskBatch& batch);

// The group as it was before its first entry.
void PutNewGroup(const proto::Placement& placement, storage::DiskBatch& batch);

// Erases all but the group's votes.
void EraseGroup(const storage::DiskView& view, GroupId group, storage::DiskBatch& batch);

}  // namespace quorate::cluster
