#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "base/segment.h"
#include "broker/queue/model/shard_types.h"
#include "storage/disk.h"

namespace quorate::cluster {

// The records of many delayed messages that are about to be forwarded. They leave in the order of
// their times, which may have nothing to do with their places on disk. Read together, each segment
// is read once for them all, and not once for each.
class DueRecords {
 public:
  // Leaves out those that are not on disk, and those that come after `most_bytes` there.
  static absl::StatusOr<DueRecords> Read(const storage::DiskView& view, GroupId shard, LaneId lane,
                                         std::vector<uint64_t> ids, size_t most_bytes);

  // Gives `messages` those of their records that it has.
  void Fill(std::span<queue::OutboxMessage> messages) const;

 private:
  struct Place {
    uint64_t id = 0;
    uint32_t offset = 0;
    uint32_t size = 0;
  };

  LaneId lane_;
  // By rising id.
  std::vector<Place> places_;
  SharedBytes records_;
};

}  // namespace quorate::cluster
