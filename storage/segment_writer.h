#pragma once

#include <cstdint>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "base/segment.h"
#include "storage/disk.h"
#include "storage/segment_codec.h"

namespace quorate::storage {

// Adds and deletes one group's segments in one batch, and keeps the counts of references to shared
// records in step. For use within storage/ only.
//
// A count is read from the view, so that must show the group's every earlier write.
class SegmentWriter {
 public:
  SegmentWriter(const DiskView& view, GroupId group, DiskBatch& batch)
      : view_(view), group_(group), batch_(batch) {}

  // Packs `lane` into new segments.
  void Add(const LaneMessages& lane);
  // For a segment of a queue. Shared records go with the last reference to their segment.
  void Delete(const SegmentId& id, std::string_view index);
  // Also has those go that no message ever came to refer to, because a checkpoint or a snapshot was
  // cut short, or brought them for nothing.
  void DeleteUnreferenced();

  // Writes the counts. After an error the batch is fit only to be thrown away.
  absl::Status Finish();

 private:
  struct Count {
    uint64_t references = 0;
    // Its references may come in a later batch.
    bool is_new = false;
  };

  // Null, with the error noted, if no segment has that record.
  Count* FindCount(SharedId shared);
  void Load(const SegmentId& id, std::string_view references);

  const DiskView& view_;
  const GroupId group_;
  DiskBatch& batch_;
  absl::btree_map<SegmentId, Count> counts_;
  absl::Status status_;
};

}  // namespace quorate::storage
