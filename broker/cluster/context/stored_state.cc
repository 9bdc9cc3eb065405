#include "broker/cluster/context/stored_state.h"

#include <string>
#include <string_view>
#include <utility>

#include "base/log.h"
#include "storage/checkpoint.h"
#include "storage/group_log.h"
#include "storage/node_records.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

constexpr std::string_view kIdentityRecord = "identity";

std::string ClockRecord(GroupId group) { return Text("clock of ", group); }

}  // namespace

absl::Status ReadNodeRecord(const storage::DiskView& view, std::string_view name,
                            google::protobuf::MessageLite& record) {
  if (record.ParseFromString(storage::GetNodeRecord(view, name).value_or(""))) {
    return absl::OkStatus();
  }
  return absl::DataLossError(
      Text("the node's ", name,
           " is damaged: in a cluster, empty the data directory and restart, and the node will "
           "rejoin; otherwise restore it from a backup"));
}

absl::StatusOr<proto::Identity> ReadIdentity(const storage::DiskView& view) {
  proto::Identity identity;
  if (absl::Status read = ReadNodeRecord(view, kIdentityRecord, identity); !read.ok()) return read;
  return identity;
}

void PutIdentity(const proto::Identity& identity, storage::DiskBatch& batch) {
  storage::PutNodeRecord(kIdentityRecord, identity.SerializeAsString(), batch);
}

void PutClock(GroupId group, const proto::StoredClock& clock, storage::DiskBatch& batch) {
  storage::PutNodeRecord(ClockRecord(group), clock.SerializeAsString(), batch);
}

absl::StatusOr<StoredReplica> LoadReplica(const storage::DiskView& view, GroupId group) {
  absl::StatusOr<storage::LoadedGroup> loaded = storage::LoadGroup(view, group);
  if (!loaded.ok()) return loaded.status();
  StoredReplica stored{.group = *std::move(loaded)};
  absl::Status read = ReadNodeRecord(view, ClockRecord(group), stored.clock);
  if (!read.ok()) return read;
  return stored;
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
