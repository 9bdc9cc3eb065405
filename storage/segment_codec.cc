#include "storage/segment_codec.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/log.h"
#include "proto/storage.pb.h"

namespace quorate::storage {

SegmentId SegmentId::Parse(std::string_view key) {
  ByteReader reader = KeyReader(key);
  SegmentId id;
  id.group = GroupId(reader.Fixed<uint64_t>());
  id.lane.queue = QueueId(reader.Fixed<uint64_t>());
  id.lane.lane = static_cast<uint32_t>(reader.Fixed<uint64_t>());
  id.last = reader.Fixed<uint64_t>();
  id.first = reader.Fixed<uint64_t>();
  return id;
}

absl::Status Damaged(const SegmentId& id) {
  const std::string owner =
      IsSharedLane(id.lane) ? Text("shared lane ", id.lane.lane) : Text("queue ", id.lane.queue);
  return absl::DataLossError(Text("messages ", id.first, " to ", id.last, " of ", owner,
                                  " in group ", id.group, " are damaged"));
}

void ScanLane(const DiskView& view, Table table, GroupId group, LaneId lane, IdRange last_ids,
              absl::FunctionRef<bool(const SegmentId&, std::string_view value)> visit) {
  if (last_ids.begin >= last_ids.end) return;
  view.Scan(Space::kState, SegmentId{group, lane, last_ids.begin}.KeyIn(table),
            SegmentId{group, lane, last_ids.end}.KeyIn(table),
            [&](std::string_view key, std::string_view value) {
              return visit(SegmentId::Parse(key), value);
            });
}

absl::StatusOr<std::vector<StoredMessage>> ParseIndex(const SegmentId& id, std::string_view index) {
  proto::SegmentIndex parsed;
  if (!parsed.ParseFromArray(index.data(), static_cast<int>(index.size()))) return Damaged(id);
  const int count = parsed.id_gaps_size();
  const bool expires = parsed.deadlines_size() != 0;
  const bool shares = parsed.shared_steps_size() != 0;
  // No id could follow the highest, so no segment ends with it.
  if (id.last == kUnbounded || parsed.body_sizes_size() != count ||
      parsed.record_sizes_size() != count || (expires && parsed.deadlines_size() != count) ||
      (shares && (parsed.shared_steps_size() != count || IsSharedLane(id.lane)))) {
    return Damaged(id);
  }

  std::vector<StoredMessage> messages(count);
  uint64_t next_id = id.first;
  uint64_t shared = 0;
  for (int i = 0; i < count; ++i) {
    if (next_id > id.last || parsed.id_gaps(i) > id.last - next_id) return Damaged(id);
    messages[i].meta = {next_id + parsed.id_gaps(i), parsed.body_sizes(i), parsed.record_sizes(i),
                        expires ? WallTime(Duration(parsed.deadlines(i))) : WallTime::max()};
    if (shares) messages[i].shared = SharedId(shared += parsed.shared_steps(i));
    next_id = messages[i].meta.id + 1;
  }
  if (messages.empty() || messages.back().meta.id != id.last) return Damaged(id);
  return messages;
}

absl::Status ReadSegment(const DiskView& view, const SegmentId& id, std::string_view index,
                         IdRange ids, std::vector<StoredMessage>& messages) {
  absl::StatusOr<std::vector<StoredMessage>> listed = ParseIndex(id, index);
  if (!listed.ok()) return listed.status();
  std::optional<std::string> stored = view.Get(Space::kSegments, id.KeyIn(Table::kSegment));
  if (!stored) return Damaged(id);

  const SharedBytes records(*std::move(stored));
  ByteReader reader(records.view());
  for (StoredMessage& message : *listed) {
    const std::string_view record = reader.Bytes(message.shared ? 0 : message.meta.record_size);
    if (message.meta.id < ids.begin || message.meta.id >= ids.end) continue;
    if (!message.shared) message.record = records.Share(record);
    messages.push_back(std::move(message));
  }
  return reader.ok() && reader.empty() ? absl::OkStatus() : Damaged(id);
}

SegmentId PutSegment(GroupId group, LaneId lane, std::span<const StoredMessage> messages,
                     DiskBatch& batch) {
  bool expires = false;
  bool shares = false;
  for (const StoredMessage& message : messages) {
    expires = expires || message.meta.deadline != WallTime::max();
    shares = shares || message.shared;
  }

  proto::SegmentIndex index;
  std::vector<SharedBytes> records;
  records.reserve(messages.size());
  uint64_t next_id = messages.front().meta.id;
  uint64_t last_shared = 0;
  for (const auto& [meta, record, shared] : messages) {
    CHECK(meta.id >= next_id && (shared || meta.record_size == record.size()));
    index.add_id_gaps(meta.id - next_id);
    index.add_body_sizes(meta.body_size);
    index.add_record_sizes(meta.record_size);
    if (expires) index.add_deadlines(meta.deadline.time_since_epoch().count());
    if (shares) index.add_shared_steps(static_cast<int64_t>(shared.value() - last_shared));
    if (!shared) records.push_back(record);
    next_id = meta.id + 1;
    last_shared = shared.value();
  }

  const SegmentId id{group, lane, messages.back().meta.id, messages.front().meta.id};
  Put(Space::kState, id.KeyIn(Table::kSegment), index.SerializeAsString(), batch);
  batch.changes.push_back({Space::kSegments, id.KeyIn(Table::kSegment), std::move(records)});
  return id;
}

void EraseSegment(const SegmentId& id, DiskBatch& batch) {
  Delete(Space::kState, id.KeyIn(Table::kSegment), batch);
  Delete(Space::kSegments, id.KeyIn(Table::kSegment), batch);
  if (IsSharedLane(id.lane)) Delete(Space::kState, id.KeyIn(Table::kReferences), batch);
}

}  // namespace quorate::storage
