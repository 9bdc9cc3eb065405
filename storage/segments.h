#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/ids.h"
#include "base/segment.h"
#include "storage/disk.h"

// Messages on disk. A segment holds the records of neighbouring messages of one lane, and has a
// small index that can be read without them. A message may be added only once, and only above
// every id that its lane already has on disk.
//
// A message may refer to a shared record instead of holding its own. Those lie in segments too,
// each with a count of the stored messages that refer to it, and go when that falls to zero.
//
// A function that takes a view and a batch deletes only what the view shows. Damage is DataLoss.

namespace quorate::storage {

// A segment is closed before it would pass this size, unless it is still empty.
inline constexpr size_t kSegmentBytes = size_t{256} << 10;
// One segment of a queue may need a record from each of many shared ones, so those are smaller.
inline constexpr size_t kSharedSegmentBytes = size_t{32} << 10;
// The least that a message takes when it only refers to its record.
inline constexpr size_t kReferenceBytes = 6;

// Deletes the dead segments and those of deleted queues, and packs the added messages, whose
// records are not copied. `view` must show every earlier write of the group's segments.
absl::Status ApplySegmentChanges(const DiskView& view, GroupId group, const SegmentChanges& changes,
                                 DiskBatch& batch);

// Describes the stored messages with ids from `from` on. Stops at the end of the segment that
// brings the count to `about_count`, so a shorter result means that the lane has no more.
absl::StatusOr<std::vector<MessageMeta>> ReadIndex(const DiskView& view, GroupId group, LaneId lane,
                                                   uint64_t from, size_t about_count);

// Reads the stored messages with ids in `ids`, which share their segments' buffers. Stops at the
// end of the segment that brings their records to `about_bytes`, so the result is empty only if
// there are none. It may include messages that have died.
absl::StatusOr<std::vector<StoredMessage>> ReadMessages(const DiskView& view, GroupId group,
                                                        LaneId lane, IdRange ids,
                                                        size_t about_bytes);
// The same, but a message that refers to a shared record comes without it.
absl::StatusOr<std::vector<StoredMessage>> ReadAsStored(const DiskView& view, GroupId group,
                                                        LaneId lane, IdRange ids,
                                                        size_t about_bytes);

struct SegmentRun {
  std::vector<StoredMessage> messages;
  // The last id of each run that follows, as far as they were looked for.
  std::vector<uint64_t> later_ends;
};

// Like ReadMessages(), for a reader that goes on at the speed of the disk: it reads neighbouring
// segments together, copies nothing, and looks at the index of `runs_ahead` further runs.
absl::StatusOr<SegmentRun> ReadRun(const DiskView& view, GroupId group, LaneId lane, IdRange ids,
                                   size_t about_bytes, size_t runs_ahead);

// Deletes every segment of `group` that holds none of the `live` ids, which includes those of
// unlisted lanes, and leaves no message at or after its lane's tail. Shared records stay for as
// long as a message refers to them, whatever `live` says.
absl::Status SweepSegments(const DiskView& view, GroupId group, const std::vector<LiveIds>& live,
                           DiskBatch& batch);

void EraseSegments(const DiskView& view, GroupId group, DiskBatch& batch);

// How far CopySegments() has come.
struct CopyPlace {
  size_t table = 0;
  std::string next_key;
};
// Copies about `about_bytes` more of one group's segments to another. The batch is empty once all
// are copied.
DiskBatch CopySegments(const DiskView& view, GroupId from, GroupId to, size_t about_bytes,
                       CopyPlace& place);

// Deletes what the local shards of earlier processes left behind.
void EraseLocalSegments(const DiskView& view, DiskBatch& batch);

}  // namespace quorate::storage
