#include "storage/segments.h"

#include <algorithm>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/btree_map.h"
#include "base/log.h"
#include "proto/storage.pb.h"
#include "storage/keys.h"

namespace quorate::storage {
namespace {

// Keeps an index small when messages are tiny.
constexpr size_t kSegmentMessages = 4096;
constexpr uint64_t kUnbounded = std::numeric_limits<uint64_t>::max();

struct SegmentId {
  GroupId group;
  LaneId lane;
  uint64_t last = 0;
  uint64_t first = 0;
};

// The last id comes first, so that a seek to an id finds the segment that holds it.
std::string SegmentKey(const SegmentId& id) {
  return Key(Table::kSegment, id.group, id.lane.queue, id.lane.lane, id.last, id.first);
}

SegmentId ParseSegmentKey(std::string_view key) {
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
  return absl::DataLossError(Text("messages ", id.first, " to ", id.last, " of queue ",
                                  id.lane.queue, " in group ", id.group, " are damaged"));
}

absl::Status Overlapping(const SegmentId& id) {
  return absl::DataLossError(Text(Damaged(id).message(), ": they overlap earlier ones"));
}

void PutSegment(GroupId group, LaneId lane, std::span<const StoredMessage> messages,
                DiskBatch& batch) {
  const bool expires = std::ranges::any_of(messages, [](const StoredMessage& message) {
    return message.meta.deadline != WallTime::max();
  });
  proto::SegmentIndex index;
  std::vector<SharedBytes> records;
  records.reserve(messages.size());
  uint64_t next_id = messages.front().meta.id;
  for (const auto& [meta, record] : messages) {
    CHECK(meta.id >= next_id && meta.record_size == record.size());
    index.add_id_gaps(meta.id - next_id);
    index.add_body_sizes(meta.body_size);
    index.add_record_sizes(meta.record_size);
    if (expires) index.add_deadlines(meta.deadline.time_since_epoch().count());
    records.push_back(record);
    next_id = meta.id + 1;
  }
  std::string key = SegmentKey({group, lane, messages.back().meta.id, messages.front().meta.id});
  Put(Space::kState, key, index.SerializeAsString(), batch);
  batch.changes.push_back({Space::kSegments, std::move(key), std::move(records)});
}

void DeleteSegment(const SegmentId& id, DiskBatch& batch) {
  Delete(Space::kState, SegmentKey(id), batch);
  Delete(Space::kSegments, SegmentKey(id), batch);
}

void DeleteSegments(const DiskView& view, std::string_view begin, std::string_view end,
                    DiskBatch& batch) {
  view.Scan(Space::kState, begin, end, [&](std::string_view key, std::string_view) {
    DeleteSegment(ParseSegmentKey(key), batch);
    return true;
  });
}

absl::StatusOr<std::vector<MessageMeta>> ParseIndex(const SegmentId& id, std::string_view bytes) {
  proto::SegmentIndex index;
  if (!index.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return Damaged(id);
  const int count = index.id_gaps_size();
  const bool expires = index.deadlines_size() != 0;
  // No id could follow the highest, so no segment ends with it.
  if (id.last == kUnbounded || index.body_sizes_size() != count ||
      index.record_sizes_size() != count || (expires && index.deadlines_size() != count)) {
    return Damaged(id);
  }
  std::vector<MessageMeta> metas;
  metas.reserve(count);
  uint64_t next_id = id.first;
  for (int i = 0; i < count; ++i) {
    if (next_id > id.last || index.id_gaps(i) > id.last - next_id) return Damaged(id);
    metas.push_back({next_id + index.id_gaps(i), index.body_sizes(i), index.record_sizes(i),
                     expires ? WallTime(Duration(index.deadlines(i))) : WallTime::max()});
    next_id = metas.back().id + 1;
  }
  if (metas.empty() || metas.back().id != id.last) return Damaged(id);
  return metas;
}

// Visits the segments whose last id lies in `last_ids`.
void ScanLane(const DiskView& view, GroupId group, LaneId lane, IdRange last_ids,
              absl::FunctionRef<bool(const SegmentId&, std::string_view index)> visit) {
  if (last_ids.begin >= last_ids.end) return;
  view.Scan(Space::kState, SegmentKey({group, lane, last_ids.begin}),
            SegmentKey({group, lane, last_ids.end}),
            [&](std::string_view key, std::string_view index) {
              return visit(ParseSegmentKey(key), index);
            });
}

// Appends those of the segment's messages that lie in `ids`.
absl::Status ReadSegment(const DiskView& view, const SegmentId& id, std::string_view index,
                         IdRange ids, std::vector<StoredMessage>& messages) {
  const auto metas = ParseIndex(id, index);
  if (!metas.ok()) return metas.status();
  std::optional<std::string> stored = view.Get(Space::kSegments, SegmentKey(id));
  if (!stored) return Damaged(id);
  const SharedBytes records(*std::move(stored));
  ByteReader reader(records.view());
  for (const MessageMeta& meta : *metas) {
    const std::string_view record = reader.Bytes(meta.record_size);
    if (meta.id >= ids.begin && meta.id < ids.end) {
      messages.push_back({meta, records.Share(record)});
    }
  }
  return reader.ok() && reader.empty() ? absl::OkStatus() : Damaged(id);
}

bool IsLive(const LiveIds& live, uint64_t id) {
  const auto range = std::ranges::upper_bound(live.ranges, id, {}, &IdRange::end);
  return id < live.tail && range != live.ranges.end() && range->begin <= id;
}

absl::Status SweepSegment(const DiskView& view, const SegmentId& id, std::string_view index,
                          const LiveIds& live, DiskBatch& batch) {
  const auto metas = ParseIndex(id, index);
  if (!metas.ok()) return metas.status();
  const bool needed =
      std::ranges::any_of(*metas, [&](const MessageMeta& meta) { return IsLive(live, meta.id); });
  if (needed && id.last < live.tail) return absl::OkStatus();
  DeleteSegment(id, batch);
  if (!needed) return absl::OkStatus();

  // The lane will give the ids from its tail on again, and segments must not overlap.
  LaneMessages kept{id.lane};
  absl::Status read = ReadSegment(view, id, index, {0, live.tail}, kept.messages);
  if (read.ok()) PutMessages(id.group, kept, batch);
  return read;
}

}  // namespace

void PutMessages(GroupId group, const LaneMessages& lane, DiskBatch& batch) {
  std::span<const StoredMessage> rest = lane.messages;
  while (!rest.empty()) {
    size_t count = 1;
    size_t bytes = rest.front().record.size();
    for (; count < std::min(rest.size(), kSegmentMessages); ++count) {
      bytes += rest[count].record.size();
      if (bytes > kSegmentBytes) break;
    }
    PutSegment(group, lane.lane, rest.first(count), batch);
    rest = rest.subspan(count);
  }
}

void ApplySegmentChanges(const DiskView& view, GroupId group, const SegmentChanges& changes,
                         DiskBatch& batch) {
  for (const DeadRange& range : changes.dead) {
    ScanLane(view, group, range.lane, {range.released.begin, range.dead.end},
             [&](const SegmentId& id, std::string_view) {
               if (id.first >= range.released.end) return false;
               if (id.first >= range.dead.begin) DeleteSegment(id, batch);
               return true;
             });
  }
  for (const QueueId queue : changes.deleted_queues) {
    const std::string prefix = Key(Table::kSegment, group, queue);
    DeleteSegments(view, prefix, PrefixEnd(prefix), batch);
  }
  for (const LaneMessages& lane : changes.added) PutMessages(group, lane, batch);
}

absl::StatusOr<std::vector<MessageMeta>> ReadIndex(const DiskView& view, GroupId group, LaneId lane,
                                                   uint64_t from, size_t about_count) {
  std::vector<MessageMeta> found;
  absl::Status status;
  ScanLane(view, group, lane, {from, kUnbounded}, [&](const SegmentId& id, std::string_view index) {
    const auto metas = ParseIndex(id, index);
    status = !found.empty() && id.first <= found.back().id ? Overlapping(id) : metas.status();
    if (!status.ok()) return false;
    found.insert(found.end(), std::ranges::lower_bound(*metas, from, {}, &MessageMeta::id),
                 metas->end());
    return found.size() < about_count;
  });
  if (!status.ok()) return status;
  return found;
}

absl::StatusOr<std::vector<StoredMessage>> ReadMessages(const DiskView& view, GroupId group,
                                                        LaneId lane, IdRange ids,
                                                        size_t about_bytes) {
  std::vector<StoredMessage> found;
  absl::Status status;
  size_t bytes = 0;
  ScanLane(view, group, lane, {ids.begin, kUnbounded},
           [&](const SegmentId& id, std::string_view index) {
             if (id.first >= ids.end) return false;
             const size_t before = found.size();
             status = before > 0 && id.first <= found.back().meta.id
                          ? Overlapping(id)
                          : ReadSegment(view, id, index, ids, found);
             for (size_t i = before; i < found.size(); ++i) bytes += found[i].record.size();
             return status.ok() && bytes < about_bytes;
           });
  if (!status.ok()) return status;
  return found;
}

absl::Status SweepSegments(const DiskView& view, GroupId group, const std::vector<LiveIds>& live,
                           DiskBatch& batch) {
  absl::btree_map<LaneId, const LiveIds*> lanes;
  for (const LiveIds& lane : live) lanes[lane.lane] = &lane;
  absl::Status status;
  const std::string prefix = Key(Table::kSegment, group);
  view.Scan(Space::kState, prefix, PrefixEnd(prefix),
            [&](std::string_view key, std::string_view index) {
              const SegmentId id = ParseSegmentKey(key);
              if (const auto lane = lanes.find(id.lane); lane != lanes.end()) {
                status = SweepSegment(view, id, index, *lane->second, batch);
              } else {
                DeleteSegment(id, batch);
              }
              return status.ok();
            });
  return status;
}

void EraseSegments(const DiskView& view, GroupId group, DiskBatch& batch) {
  const std::string prefix = Key(Table::kSegment, group);
  DeleteSegments(view, prefix, PrefixEnd(prefix), batch);
}

void EraseLocalSegments(const DiskView& view, DiskBatch& batch) {
  DeleteSegments(view, Key(Table::kSegment, kLocalShardBit), PrefixEnd(Key(Table::kSegment)),
                 batch);
}

}  // namespace quorate::storage
