#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/ids.h"
#include "base/segment.h"
#include "storage/disk.h"
#include "storage/keys.h"

// One segment's keys and values, for use within storage/ only.

namespace quorate::storage {

// No message has this id.
inline constexpr uint64_t kUnbounded = std::numeric_limits<uint64_t>::max();

struct SegmentId {
  static SegmentId Parse(std::string_view key);
  // The last id comes first, so that a seek to an id finds the segment that holds it.
  std::string KeyIn(Table table) const {
    return Key(table, group, lane.queue, lane.lane, last, first);
  }

  auto operator<=>(const SegmentId&) const = default;

  GroupId group;
  LaneId lane;
  uint64_t last = 0;
  uint64_t first = 0;
};

absl::Status Damaged(const SegmentId& id);

// Visits the segments in `table` whose last id lies in `last_ids`.
void ScanLane(const DiskView& view, Table table, GroupId group, LaneId lane, IdRange last_ids,
              absl::FunctionRef<bool(const SegmentId&, std::string_view value)> visit);

// The messages without their records.
absl::StatusOr<std::vector<StoredMessage>> ParseIndex(const SegmentId& id, std::string_view index);

// Appends those of the segment's messages that lie in `ids`. A shared one has no record.
absl::Status ReadSegment(const DiskView& view, const SegmentId& id, std::string_view index,
                         IdRange ids, std::vector<StoredMessage>& messages);

// `messages` is not empty. The records are not copied.
SegmentId PutSegment(GroupId group, LaneId lane, std::span<const StoredMessage> messages,
                     DiskBatch& batch);

// Heeds no references, to it or from it.
void EraseSegment(const SegmentId& id, DiskBatch& batch);

}  // namespace quorate::storage
