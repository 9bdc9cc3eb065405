// An input's parts are the keys, indexes and records of segments, as a damaged disk might give
// them.

#include "storage/segments.h"

#include <algorithm>

#include "base/log.h"
#include "broker/message/record.h"
#include "fuzzing/target.h"
#include "storage/keys.h"
#include "storage/memory_disk.h"

namespace quorate::fuzzing {
namespace {

using storage::Space;

constexpr GroupId kSegmentsGroup{2};
constexpr LaneId kLane{QueueId(1), 0};
constexpr IdRange kEveryId{0, UINT64_MAX};

std::string LaneKey() {
  return storage::Key(storage::Table::kSegment, kSegmentsGroup, kLane.queue, kLane.lane);
}

bool IsRecord(const StoredMessage& message) {
  ByteReader reader(message.record.view());
  message::ReadRecord(reader);
  return reader.ok() && reader.empty();
}

bool RunSegments(std::string_view input) {
  const std::vector<std::string_view> parts = SplitParts(input);
  storage::DiskBatch batch;
  for (size_t i = 0; i + 2 < parts.size(); i += 3) {
    const std::string key = Text(LaneKey(), parts[i]);
    storage::Put(Space::kState, key, std::string(parts[i + 1]), batch);
    storage::Put(Space::kSegments, key, std::string(parts[i + 2]), batch);
  }
  storage::MemoryImage disk;
  disk.Apply(batch);

  storage::DiskBatch ignored;
  storage::SweepSegments(disk, kSegmentsGroup, {{kLane, {{2, 4}, {7, 9}}, 8}}, ignored)
      .IgnoreError();
  storage::ApplySegmentChanges(disk, kSegmentsGroup, {.dead = {{kLane, {2, 3}, {1, 6}}}}, ignored)
      .IgnoreError();

  const auto index = storage::ReadIndex(disk, kSegmentsGroup, kLane, 0, SIZE_MAX);
  const auto messages = storage::ReadMessages(disk, kSegmentsGroup, kLane, kEveryId, SIZE_MAX);
  if (!index.ok() || !messages.ok()) return false;
  // Queues search both by id, and count on them to agree.
  CHECK(std::ranges::adjacent_find(*index, std::greater_equal(), &MessageMeta::id) == index->end());
  CHECK(std::ranges::equal(*index, *messages, {}, {}, &StoredMessage::meta));
  return std::ranges::all_of(*messages, IsRecord);
}

std::vector<std::string> SegmentsSeeds() {
  std::string record;
  message::AppendRecord({.routing_key = "k", .body = "body", .ttl = Duration(9)}, record);
  const auto size = static_cast<uint32_t>(record.size());
  storage::DiskBatch batch;
  for (const uint64_t first : {1, 6}) {
    const SharedBytes bytes(record);
    const LaneMessages lane{kLane,
                            {{{first, 4, size}, bytes}, {{first + 3, 4, size, WallTime()}, bytes}}};
    CHECK(storage::ApplySegmentChanges(storage::MemoryImage(), kSegmentsGroup, {.added = {lane}},
                                       batch)
              .ok());
  }
  std::vector<std::string> parts;
  for (const auto& [space, key, value] : batch.changes) {
    if (space == Space::kState) parts.push_back(key.substr(LaneKey().size()));
    std::string& joined = parts.emplace_back();
    for (const SharedBytes& piece : *value) joined += piece.view();
  }
  return {JoinParts(parts)};
}

}  // namespace

const Target kSegments{"segments", RunSegments, SegmentsSeeds};

}  // namespace quorate::fuzzing
