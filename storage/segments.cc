#include "storage/segments.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/btree_map.h"
#include "base/log.h"
#include "storage/keys.h"
#include "storage/segment_codec.h"
#include "storage/segment_writer.h"

namespace quorate::storage {
namespace {

using SegmentVisitor = absl::FunctionRef<void(const SegmentId&, std::string_view index)>;

absl::Status Overlapping(const SegmentId& id) {
  return absl::DataLossError(Text(Damaged(id).message(), ": they overlap earlier ones"));
}

void VisitSegments(const DiskView& view, std::string_view begin, std::string_view end,
                   SegmentVisitor visit) {
  view.Scan(Space::kState, begin, end, [&](std::string_view key, std::string_view index) {
    visit(SegmentId::Parse(key), index);
    return true;
  });
}

// `cost` tells what a message counts toward `about_bytes`.
absl::StatusOr<std::vector<StoredMessage>> ReadSegments(const DiskView& view, GroupId group,
                                                        LaneId lane, IdRange ids,
                                                        size_t about_bytes,
                                                        size_t (*cost)(const StoredMessage&)) {
  std::vector<StoredMessage> found;
  absl::Status status;
  size_t bytes = 0;
  ScanLane(view, Table::kSegment, group, lane, {ids.begin, kUnbounded},
           [&](const SegmentId& id, std::string_view index) {
             if (id.first >= ids.end) return false;
             const size_t before = found.size();
             status = before > 0 && id.first <= found.back().meta.id
                          ? Overlapping(id)
                          : ReadSegment(view, id, index, ids, found);
             for (size_t i = before; i < found.size(); ++i) bytes += cost(found[i]);
             return status.ok() && bytes < about_bytes;
           });
  if (!status.ok()) return status;
  return found;
}

// Reads each segment of shared records once, and keeps none for the sake of a part of it.
absl::Status AddSharedRecords(const DiskView& view, GroupId group,
                              std::span<StoredMessage> messages) {
  std::vector<StoredMessage*> lacking;
  for (StoredMessage& message : messages) {
    if (message.shared) lacking.push_back(&message);
  }
  std::ranges::sort(lacking, {}, &StoredMessage::shared);

  LaneMessages segment;
  for (StoredMessage* message : lacking) {
    const LaneId lane = message->shared.lane();
    const uint64_t id = message->shared.id();
    if (segment.messages.empty() || segment.lane != lane || segment.messages.back().meta.id < id) {
      auto read = ReadAsStored(view, group, lane, {id, kUnbounded}, /*about_bytes=*/1);
      if (!read.ok()) return read.status();
      segment = {lane, *std::move(read)};
    }
    const auto found = std::ranges::lower_bound(
        segment.messages, id, {}, [](const StoredMessage& each) { return each.meta.id; });
    if (found == segment.messages.end() || found->meta.id != id ||
        found->record.size() != message->meta.record_size) {
      return Damaged(SegmentId{group, lane, id, id});
    }
    const bool is_alone = found->record.size() > kSharedSegmentBytes;
    message->record = is_alone ? found->record : SharedBytes(std::string(found->record.view()));
  }
  return absl::OkStatus();
}

// Takes `size` bytes from the front of `parts`, with a copy only if they lie in several.
std::optional<SharedBytes> TakeBytes(std::span<SharedBytes>& parts, size_t size) {
  std::string joined;
  while (!parts.empty()) {
    SharedBytes& part = parts.front();
    SharedBytes taken = part.Share(part.view().substr(0, size - joined.size()));
    part = part.Share(part.view().substr(taken.size()));
    if (part.empty()) parts = parts.subspan(1);
    if (taken.size() == size) return taken;
    if (joined.append(taken.view()).size() == size) return SharedBytes(std::move(joined));
  }
  return std::nullopt;
}

// `ranges` are of one lane, and rise. Messages that leave in any order make many more ranges than
// there are segments, so one scan goes on through those that lie close together.
void DeleteDead(const DiskView& view, GroupId group, std::span<const DeadRange> ranges,
                SegmentWriter& writer) {
  constexpr int kStepsPerSeek = 16;
  while (!ranges.empty()) {
    int passed = 0;
    const auto visit = [&](const SegmentId& id, std::string_view index) {
      // Those end before this segment does, and so before any later one.
      while (!ranges.empty() && ranges.front().dead.end <= id.last) ranges = ranges.subspan(1);
      if (ranges.empty()) return false;
      const DeadRange& range = ranges.front();
      if (id.last < range.released.begin) return ++passed < kStepsPerSeek;
      passed = 0;
      if (id.first >= range.dead.begin) writer.Delete(id, index);
      return true;
    };
    ScanLane(view, Table::kSegment, group, ranges.front().lane,
             {ranges.front().released.begin, ranges.back().dead.end}, visit);
    if (passed < kStepsPerSeek) return;
  }
}

bool IsLive(const LiveIds& live, uint64_t id) {
  const auto range = std::ranges::upper_bound(live.ranges, id, {}, &IdRange::end);
  return id < live.tail && range != live.ranges.end() && range->begin <= id;
}

absl::Status SweepSegment(const DiskView& view, const SegmentId& id, std::string_view index,
                          const LiveIds& live, SegmentWriter& writer) {
  const auto messages = ParseIndex(id, index);
  if (!messages.ok()) return messages.status();
  const bool needed = std::ranges::any_of(
      *messages, [&](const StoredMessage& message) { return IsLive(live, message.meta.id); });
  if (needed && id.last < live.tail) return absl::OkStatus();

  writer.Delete(id, index);
  if (!needed) return absl::OkStatus();
  // The lane will give the ids from its tail on again, and segments must not overlap.
  LaneMessages kept{id.lane};
  absl::Status read = ReadSegment(view, id, index, {0, live.tail}, kept.messages);
  if (read.ok()) writer.Add(kept);
  return read;
}

void EraseAll(const DiskView& view, std::string_view begin, std::string_view end,
              DiskBatch& batch) {
  VisitSegments(view, begin, end,
                [&](const SegmentId& id, std::string_view /*index*/) { EraseSegment(id, batch); });
}

}  // namespace

absl::Status ApplySegmentChanges(const DiskView& view, GroupId group, const SegmentChanges& changes,
                                 DiskBatch& batch) {
  SegmentWriter writer(view, group, batch);
  for (std::span<const DeadRange> rest = changes.dead; !rest.empty();) {
    const LaneId lane = rest.front().lane;
    const size_t count =
        std::ranges::find_if(rest, [&](const DeadRange& range) { return range.lane != lane; }) -
        rest.begin();
    DeleteDead(view, group, rest.first(count), writer);
    rest = rest.subspan(count);
  }
  for (const QueueId queue : changes.deleted_queues) {
    const std::string prefix = Key(Table::kSegment, group, queue);
    VisitSegments(view, prefix, PrefixEnd(prefix),
                  [&](const SegmentId& id, std::string_view index) { writer.Delete(id, index); });
  }
  for (const LaneMessages& lane : changes.added) writer.Add(lane);
  return writer.Finish();
}

absl::StatusOr<std::vector<MessageMeta>> ReadIndex(const DiskView& view, GroupId group, LaneId lane,
                                                   uint64_t from, size_t about_count) {
  std::vector<MessageMeta> found;
  absl::Status status;
  ScanLane(view, Table::kSegment, group, lane, {from, kUnbounded},
           [&](const SegmentId& id, std::string_view index) {
             const auto listed = ParseIndex(id, index);
             status =
                 !found.empty() && id.first <= found.back().id ? Overlapping(id) : listed.status();
             if (!status.ok()) return false;
             for (const StoredMessage& message : *listed) {
               if (message.meta.id >= from) found.push_back(message.meta);
             }
             return found.size() < about_count;
           });
  if (!status.ok()) return status;
  return found;
}

absl::StatusOr<std::vector<StoredMessage>> ReadMessages(const DiskView& view, GroupId group,
                                                        LaneId lane, IdRange ids,
                                                        size_t about_bytes) {
  auto found =
      ReadSegments(view, group, lane, ids, about_bytes,
                   [](const StoredMessage& message) -> size_t { return message.meta.record_size; });
  if (!found.ok()) return found;
  if (absl::Status added = AddSharedRecords(view, group, *found); !added.ok()) return added;
  return found;
}

absl::StatusOr<std::vector<StoredMessage>> ReadAsStored(const DiskView& view, GroupId group,
                                                        LaneId lane, IdRange ids,
                                                        size_t about_bytes) {
  return ReadSegments(view, group, lane, ids, about_bytes, [](const StoredMessage& message) {
    return message.shared ? kReferenceBytes : message.record.size();
  });
}

absl::StatusOr<SegmentRun> ReadRun(const DiskView& view, GroupId group, LaneId lane, IdRange ids,
                                   size_t about_bytes, size_t runs_ahead) {
  SegmentRun run;
  std::vector<std::pair<SegmentId, std::vector<StoredMessage>>> segments;
  std::vector<std::string> keys;
  absl::Status status;
  size_t bytes = 0;
  bool is_ahead = false;
  ScanLane(view, Table::kSegment, group, lane, {ids.begin, kUnbounded},
           [&](const SegmentId& id, std::string_view index) {
             if (id.first >= ids.end) return false;
             absl::StatusOr<std::vector<StoredMessage>> listed = ParseIndex(id, index);
             status = !segments.empty() && id.first <= segments.back().first.last ? Overlapping(id)
                                                                                  : listed.status();
             if (!status.ok()) return false;
             for (const StoredMessage& message : *listed)
               bytes += message.meta.record_size + sizeof message;
             if (!is_ahead) {
               segments.emplace_back(id, *std::move(listed));
               keys.push_back(id.KeyIn(Table::kSegment));
             }
             if (bytes < about_bytes) return true;
             bytes = 0;
             if (std::exchange(is_ahead, true)) run.later_ends.push_back(id.last);
             return run.later_ends.size() < runs_ahead;
           });
  if (!status.ok()) return status;

  std::vector<std::vector<SharedBytes>> values = view.GetInParts(Space::kSegments, keys);
  for (size_t i = 0; i < segments.size(); ++i) {
    std::span<SharedBytes> parts = values[i];
    for (StoredMessage& message : segments[i].second) {
      std::optional<SharedBytes> record =
          message.shared ? SharedBytes() : TakeBytes(parts, message.meta.record_size);
      if (!record) return Damaged(segments[i].first);
      message.record = *std::move(record);
      if (message.meta.id >= ids.begin && message.meta.id < ids.end)
        run.messages.push_back(std::move(message));
    }
    if (!parts.empty() && !parts.front().empty()) return Damaged(segments[i].first);
  }
  if (absl::Status added = AddSharedRecords(view, group, run.messages); !added.ok()) return added;
  return run;
}

absl::Status SweepSegments(const DiskView& view, GroupId group, const std::vector<LiveIds>& live,
                           DiskBatch& batch) {
  absl::btree_map<LaneId, const LiveIds*> lanes;
  for (const LiveIds& lane : live) lanes[lane.lane] = &lane;

  SegmentWriter writer(view, group, batch);
  absl::Status status;
  VisitSegments(view, Key(Table::kSegment, group, QueueId(1)),
                PrefixEnd(Key(Table::kSegment, group)),
                [&](const SegmentId& id, std::string_view index) {
                  if (const auto lane = lanes.find(id.lane); lane != lanes.end()) {
                    status.Update(SweepSegment(view, id, index, *lane->second, writer));
                  } else {
                    writer.Delete(id, index);
                  }
                });
  writer.DeleteUnreferenced();
  status.Update(writer.Finish());
  return status;
}

void EraseSegments(const DiskView& view, GroupId group, DiskBatch& batch) {
  const std::string prefix = Key(Table::kSegment, group);
  EraseAll(view, prefix, PrefixEnd(prefix), batch);
}

DiskBatch CopySegments(const DiskView& view, GroupId from, GroupId to, size_t about_bytes,
                       CopyPlace& place) {
  constexpr auto kTables =
      std::to_array<std::pair<Space, Table>>({{Space::kSegments, Table::kSegment},
                                              {Space::kState, Table::kSegment},
                                              {Space::kState, Table::kReferences}});
  DiskBatch batch;
  while (batch.changes.empty() && place.table < kTables.size()) {
    const Space space = kTables[place.table].first;
    const std::string prefix = Key(kTables[place.table].second, from);
    const std::string new_prefix = Key(kTables[place.table].second, to);
    size_t bytes = 0;
    const std::string begin = std::max(prefix, std::exchange(place.next_key, {}));
    view.Scan(space, begin, PrefixEnd(prefix), [&](std::string_view key, std::string_view value) {
      if (bytes >= about_bytes) {
        place.next_key = key;
        return false;
      }
      Put(space, new_prefix + std::string(key.substr(prefix.size())), std::string(value), batch);
      bytes += key.size() + value.size();
      return true;
    });
    if (place.next_key.empty()) ++place.table;
  }
  return batch;
}

void EraseLocalSegments(const DiskView& view, DiskBatch& batch) {
  EraseAll(view, Key(Table::kSegment, kLocalShardBit), PrefixEnd(Key(Table::kSegment)), batch);
}

}  // namespace quorate::storage
