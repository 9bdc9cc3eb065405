#include "broker/cluster/stored_state.h"

#include <optional>
#include <string>
#include <string_view>

#include "storage/checkpoint.h"
#include "storage/group_log.h"
#include "storage/node_records.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

constexpr std::string_view kIdentityRecord = "identity";

}  // namespace

absl::StatusOr<proto::Identity> ReadIdentity(const storage::DiskView& view) {
  proto::Identity identity;
  const std::optional<std::string> stored = storage::GetNodeRecord(view, kIdentityRecord);
  if (stored && !identity.ParseFromString(*stored)) {
    return absl::DataLossError(
        "the node's identity is damaged: in a cluster, empty the data directory and restart, and "
        "the node will rejoin; otherwise restore it from a backup");
  }
  return identity;
}

void PutIdentity(const proto::Identity& identity, storage::DiskBatch& batch) {
  storage::PutNodeRecord(kIdentityRecord, identity.SerializeAsString(), batch);
}

void PutNewGroup(const proto::Placement& placement, storage::DiskBatch& batch) {
  storage::Checkpoint checkpoint;
  for (const uint64_t founder : placement.founders()) {
    checkpoint.configuration.voters.emplace_back(founder);
  }
  storage::PutCheckpoint(GroupId(placement.group()), checkpoint, batch);
}

void EraseGroup(const storage::DiskView& view, GroupId group, storage::DiskBatch& batch) {
  storage::EraseCheckpoint(group, batch);
  storage::EraseLog(view, group, batch);
  storage::EraseRecords(view, group, batch);
  storage::EraseSegments(view, group, batch);
}

}  // namespace quorate::cluster
