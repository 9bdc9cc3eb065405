#include "broker/cluster/backup/verification.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/stored_state.h"
#include "broker/message/chunk.h"
#include "storage/backup.h"

namespace quorate::cluster {
namespace {

absl::Status InGroup(GroupId group, const absl::Status& cause) {
  return {cause.code(), Text("cannot read ", catalog::NameOf(group), ": ", cause.message())};
}

absl::Status CountShard(const storage::DiskView& view, const catalog::Topology& topology,
                        GroupId id, ReadProgress progress, BackupContents& contents) {
  const std::vector<QueueRef> listed = topology.QueuesOf(id);
  const absl::StatusOr<StoredShard> stored = StoredShard::Load(view, id);
  if (absl::IsNotFound(stored.status()) && !contents.is_cut) {
    if (listed.empty()) return absl::OkStatus();
    return absl::DataLossError(
        Text("an earlier release copied one node, which had no replica of "
             "it. Its ",
             listed.size(), " queues would be restored empty"));
  }
  if (!stored.ok()) return stored.status();

  absl::btree_map<QueueId, MessageCount> counts;
  for (const QueueId each : stored->QueuesWithMessages()) {
    MessageCount& own = counts[each];
    absl::Status read = stored->Visit(view, each, [&](const message::Record& record, bool) {
      for (MessageCount* count : {&own, &contents.total}) {
        count->messages += message::CountMessages(record);
        count->body_bytes += record.body.size();
      }
      progress(contents.total.body_bytes);
      return absl::OkStatus();
    });
    if (!read.ok()) return read;
  }
  for (const QueueRef ref : listed) {
    // A queue is made in its shard before the catalog lists it, and deleted there first too.
    const bool is_made = ref.id < stored->shard().next_queue_id();
    if (contents.is_cut && !is_made) {
      return absl::DataLossError(Text("it is older than the catalog, and lacks queue ", ref.id));
    }
    const catalog::Queue& found = *topology.FindQueue(ref);
    if (found.hidden() || (is_made && !stored->shard().Contains(ref.id))) continue;
    contents.queues.push_back({std::string(found.vhost()), found.name, counts[ref.id]});
  }
  return absl::OkStatus();
}

absl::StatusOr<BackupContents> ReadContents(const storage::DiskView& view, BackupContents contents,
                                            ReadProgress progress) {
  catalog::Catalog loaded;
  if (const absl::Status read = LoadStoredCatalog(view, loaded); !read.ok()) {
    return InGroup(kCatalogGroup, read);
  }
  for (const proto::Placement& placement : loaded.roster().placements()) {
    const GroupId id(placement.group());
    if (id == kCatalogGroup) continue;
    const absl::Status read = CountShard(view, loaded.topology(), id, progress, contents);
    if (!read.ok()) return InGroup(id, read);
  }
  std::ranges::sort(contents.queues, {}, [](const BackupContents::Queue& each) {
    return std::tie(each.vhost, each.name);
  });
  return contents;
}

absl::StatusOr<proto::Identity> ReadOrigin(const storage::DiskView& view) {
  absl::StatusOr<proto::Identity> identity = ReadIdentity(view);
  if (identity.ok() && identity->cluster() != 0) return identity;
  return absl::DataLossError("it does not say which node it was taken through");
}

}  // namespace

absl::Status CheckIsBackup(const storage::DiskView& view) {
  const storage::BackupState state = storage::ReadBackupState(view);
  if (state == storage::BackupState::kWhole) return absl::OkStatus();
  return absl::FailedPreconditionError(state == storage::BackupState::kUnfinished
                                           ? "it is a backup that was never finished"
                                           : "it is a node's data directory, and not a backup");
}

absl::StatusOr<BackupContents> VerifyBackup(const storage::DiskView& view, ReadProgress progress) {
  if (absl::Status whole = CheckIsBackup(view); !whole.ok()) return whole;
  const absl::StatusOr<proto::Identity> origin = ReadOrigin(view);
  if (!origin.ok()) return origin.status();
  return ReadContents(view, {origin->name(), storage::IsCut(view, origin->cluster())}, progress);
}

absl::StatusOr<BackupContents> FinishBackup(OfflineDisk& disk, ReadProgress progress) {
  const absl::StatusOr<proto::Identity> origin = ReadOrigin(*disk.View());
  if (!origin.ok()) return origin.status();
  const std::vector<GroupId> groups = storage::ListGroups(*disk.View());
  for (const GroupId id : groups) {
    if (id == kCatalogGroup) continue;
    absl::StatusOr<StoredShard> stored = StoredShard::Load(*disk.View(), id);
    if (!stored.ok()) return InGroup(id, stored.status());
    if (absl::Status saved = std::move(*stored).Save(disk); !saved.ok()) return saved;
  }
  absl::StatusOr<BackupContents> contents =
      ReadContents(*disk.View(), {.node_name = origin->name(), .is_cut = true}, progress);
  if (!contents.ok()) return contents;
  storage::DiskBatch batch;
  storage::MarkAsCut(origin->cluster(), batch);
  if (absl::Status marked = disk.Write(std::move(batch)); !marked.ok()) return marked;
  return contents;
}

}  // namespace quorate::cluster
