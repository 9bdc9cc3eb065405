#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "proto/cluster.pb.h"
#include "storage/checkpoint.h"
#include "storage/disk.h"

// How a node and its groups first come to be on disk, and how a group leaves it.

namespace quorate::cluster {

// Leaves `record` empty if there is none.
absl::Status ReadNodeRecord(const storage::DiskView& view, std::string_view name,
                            google::protobuf::MessageLite& record);

// Its id is zero if the node has never started.
absl::StatusOr<proto::Identity> ReadIdentity(const storage::DiskView& view);
void PutIdentity(const proto::Identity& identity, storage::DiskBatch& batch);

void PutClock(GroupId group, const proto::StoredClock& clock, storage::DiskBatch& batch);

// What a replica starts from.
struct StoredReplica {
  storage::LoadedGroup group;
  proto::StoredClock clock;
};
absl::StatusOr<StoredReplica> LoadReplica(const storage::DiskView& view, GroupId group);

// The group as it was before its first entry.
void PutNewGroup(const proto::Placement& placement, storage::DiskBatch& batch);

// Erases all but the group's votes and its clock.
void EraseGroup(const storage::DiskView& view, GroupId group, storage::DiskBatch& batch);

}  // namespace quorate::cluster
