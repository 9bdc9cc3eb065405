#include "broker/cluster/backup/stored_groups.h"

#include <optional>
#include <span>
#include <utility>

#include "base/log.h"
#include "broker/message/chunk.h"
#include "broker/queue/messages/id_set.h"
#include "broker/queue/model/change_tracker.h"
#include "broker/queue/shard/queue.h"
#include "storage/group_log.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

constexpr size_t kVisitBytes = size_t{1} << 20;
constexpr size_t kOutboxStep = 4096;

absl::StatusOr<storage::LoadedGroup> LoadCopy(const storage::DiskView& view, GroupId id) {
  absl::StatusOr<storage::LoadedGroup> stored = storage::LoadGroup(view, id);
  if (stored.ok() && !stored->has_checkpoint) return absl::NotFoundError("it has no copy here");
  return stored;
}

absl::Status MessageFault(LaneId lane, uint64_t id, std::string_view what) {
  return absl::DataLossError(Text("message ", id, " of queue ", lane.queue, " is ", what));
}

absl::btree_map<LaneId, queue::IdSet> OutboxIds(const queue::Shard& shard, QueueId source) {
  absl::btree_map<LaneId, queue::IdSet> ids;
  for (uint64_t next = 0;;) {
    const std::vector<queue::OutboxMessage> some = shard.ReadOutbox(source, next, kOutboxStep);
    if (some.empty()) return ids;
    for (const queue::OutboxMessage& each : some) ids[each.lane].Add({each.id, each.id + 1});
    next = some.back().number + 1;
  }
}

}  // namespace

absl::Status LoadStoredCatalog(const storage::DiskView& view, catalog::Catalog& catalog) {
  const absl::StatusOr<storage::LoadedGroup> stored = LoadCopy(view, kCatalogGroup);
  if (!stored.ok()) return stored.status();
  if (absl::Status loaded = catalog.Load(stored->records); !loaded.ok()) return loaded;
  for (const raft::Entry& entry : stored->raft.entries) {
    if (entry.kind != raft::EntryKind::kCommand) continue;
    // A replica skips a malformed entry too.
    catalog.Apply(entry.index, entry.data.view()).IgnoreError();
  }
  return absl::OkStatus();
}

absl::StatusOr<StoredShard> StoredShard::Load(const storage::DiskView& view, GroupId id) {
  const absl::StatusOr<storage::LoadedGroup> stored = LoadCopy(view, id);
  if (!stored.ok()) return stored.status();
  absl::StatusOr<queue::Shard> state = queue::Shard::Load(stored->records);
  if (!state.ok()) return state.status();
  StoredShard loaded(id, *std::move(state));
  loaded.stored_tails_ = loaded.shard_.StoredTails();
  raft::Position last{stored->applied_term, stored->raft.applied};
  for (const raft::Entry& entry : stored->raft.entries) {
    if (absl::Status applied = loaded.Apply(view, entry); !applied.ok()) return applied;
    last = entry.position();
  }
  loaded.checkpoint_ = {last, stored->raft.configuration, last};
  loaded.unsaved_ = loaded.shard_.Checkpoint();

  absl::btree_map<LaneId, Lane>& lanes = loaded.lanes_;
  for (const LiveIds& live : loaded.shard_.AllLiveIds()) {
    if (IsSharedLane(live.lane) || live.ranges.empty()) continue;
    // The source of a move still has what its destination has been sent.
    const queue::Queue* owner = loaded.shard_.FindQueue(live.lane.queue);
    if (owner == nullptr || !owner->IsAt(proto::SavedTransit::INCOMING))
      lanes[live.lane].live = live;
  }
  for (const LiveIds& tail : loaded.stored_tails_) {
    if (lanes.contains(tail.lane)) lanes[tail.lane].stored_tail = tail.tail;
  }
  const std::vector<LaneMessages>& added = loaded.unsaved_.segments.added;
  for (size_t i = 0; i < added.size(); ++i) {
    if (lanes.contains(added[i].lane)) lanes[added[i].lane].unsaved.push_back(i);
  }
  return loaded;
}

absl::Status StoredShard::Apply(const storage::DiskView& view, const raft::Entry& entry) {
  if (entry.kind != raft::EntryKind::kCommand) return absl::OkStatus();
  for (queue::ApplyResult result = shard_.Apply(entry.index, entry.stamp, entry.data); result.needs;
       result = shard_.Resume()) {
    const queue::IndexWant want = *result.needs;
    const absl::StatusOr<std::vector<MessageMeta>> index =
        storage::ReadIndex(view, id_, want.lane, want.from, want.count);
    if (!index.ok()) return index.status();
    if (index->empty() || index->front().id != want.from) {
      return MessageFault(want.lane, want.from, "missing");
    }
    shard_.ProvideIndex(want.lane, *index);
  }
  return absl::OkStatus();
}

std::vector<QueueId> StoredShard::QueuesWithMessages() const {
  std::vector<QueueId> queues;
  for (const auto& [id, lane] : lanes_) {
    if (queues.empty() || queues.back() != id.queue) queues.push_back(id.queue);
  }
  return queues;
}

absl::Status StoredShard::Visit(const storage::DiskView& view, QueueId queue, Visitor visit) const {
  absl::btree_map<LaneId, queue::IdSet> leaving = OutboxIds(shard_, queue);
  for (auto lane = lanes_.lower_bound(LaneId{queue});
       lane != lanes_.end() && lane->first.queue == queue; ++lane) {
    if (const queue::Queue* owner = shard_.FindQueue(queue);
        owner != nullptr && owner->stream() != nullptr) {
      return VisitStream(view, lane->second, owner->stream()->messages(), visit);
    }
    const queue::IdSet& outbox = leaving[lane->first];
    absl::Status visited = VisitLane(view, lane->second, [&](const StoredMessage& stored) {
      ByteReader reader(stored.record.view());
      const message::Record record = message::ReadRecord(reader);
      if (!reader.ok() || !reader.empty() || record.body.size() != stored.meta.body_size) {
        return MessageFault(lane->first, stored.meta.id, "malformed");
      }
      return visit(record, record.demise.has_value() || outbox.Contains(stored.meta.id));
    });
    if (!visited.ok()) return visited;
  }
  return absl::OkStatus();
}

absl::Status StoredShard::VisitLane(
    const storage::DiskView& view, const Lane& lane,
    absl::FunctionRef<absl::Status(const StoredMessage&)> visit) const {
  std::span<const IdRange> left = lane.live.ranges;
  uint64_t wanted = left.front().begin;
  absl::Status status;
  const auto take = [&](const std::vector<StoredMessage>& messages) {
    for (const StoredMessage& each : messages) {
      if (!status.ok() || left.empty() || each.meta.id != wanted) continue;
      status = visit(each);
      if (++wanted < left.front().end) continue;
      left = left.subspan(1);
      if (!left.empty()) wanted = left.front().begin;
    }
  };
  while (status.ok() && !left.empty() && wanted < lane.stored_tail) {
    const absl::StatusOr<std::vector<StoredMessage>> read =
        storage::ReadMessages(view, id_, lane.live.lane, {wanted, lane.stored_tail}, kVisitBytes);
    if (!read.ok()) return read.status();
    if (read->empty() || read->front().meta.id != wanted) break;
    take(*read);
  }
  for (const size_t position : lane.unsaved) take(unsaved_.segments.added[position].messages);
  return !status.ok() || left.empty() ? status : MessageFault(lane.live.lane, wanted, "missing");
}

// Its ids have gaps, so only the count shows whether a record is missing.
absl::Status StoredShard::VisitStream(const storage::DiskView& view, const Lane& lane,
                                      uint64_t messages, Visitor visit) const {
  uint64_t wanted = lane.live.ranges.front().begin;
  uint64_t found = 0;
  absl::Status status;
  const auto take = [&](const std::vector<StoredMessage>& records) {
    for (const StoredMessage& stored : records) {
      if (!status.ok() || stored.meta.id < wanted) continue;
      ByteReader reader(stored.record.view());
      message::Record record = message::ReadRecord(reader);
      const uint32_t count = reader.ok() ? message::CountMessages(record) : 0;
      record.place = {stored.meta.id - count, stored.meta.deadline};
      status = count > 0 ? visit(record, /*is_leaving=*/false)
                         : MessageFault(lane.live.lane, stored.meta.id, "malformed");
      found += count;
      wanted = stored.meta.id + 1;
    }
  };
  while (status.ok() && wanted < lane.stored_tail) {
    const auto read =
        storage::ReadMessages(view, id_, lane.live.lane, {wanted, lane.stored_tail}, kVisitBytes);
    if (!read.ok()) return read.status();
    if (read->empty()) break;
    take(*read);
  }
  for (const size_t position : lane.unsaved) take(unsaved_.segments.added[position].messages);
  if (!status.ok() || found == messages) return status;
  return absl::DataLossError(
      Text("stream ", lane.live.lane.queue, " has ", found, " of its ", messages, " messages"));
}

absl::Status StoredShard::Save(OfflineDisk& disk) && {
  // A checkpoint that was being written has left segments above the tails.
  for (LiveIds& lane : stored_tails_) lane.ranges = {{0, lane.tail}};
  storage::DiskBatch sweep;
  absl::Status status = storage::SweepSegments(*disk.View(), id_, stored_tails_, sweep);
  if (status.ok()) status = disk.Write(std::move(sweep));
  if (!status.ok()) return status;

  storage::DiskBatch batch;
  status = storage::ApplySegmentChanges(*disk.View(), id_, unsaved_.segments, batch);
  if (!status.ok()) return status;
  storage::PutRecords(id_, std::move(unsaved_.records), batch);
  storage::PutCheckpoint(id_, checkpoint_, batch);
  storage::EraseLog(*disk.View(), id_, batch);
  return disk.Write(std::move(batch));
}

void KeepForwardMarks(const storage::DiskView& view, GroupId shard, uint64_t old_cluster,
                      uint64_t new_cluster, storage::DiskBatch& batch) {
  std::vector<StateRecord> renamed;
  const storage::RecordPage all = storage::ReadRecords(view, shard, std::nullopt, SIZE_MAX);
  for (const StateRecord& record : all.records) {
    std::optional<queue::RecordKey> key = queue::RecordKey::Decode(record.key);
    if (!key || key->kind != queue::RecordKind::kForwardMark) continue;
    storage::PutRecords(shard, {StateRecord{record.key}}, batch);
    // See Forwarder::Send().
    key->part ^= old_cluster ^ new_cluster;
    renamed.push_back({key->Encode(), record.value});
  }
  storage::PutRecords(shard, std::move(renamed), batch);
}

}  // namespace quorate::cluster
