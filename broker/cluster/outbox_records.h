#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "broker/queue/shard_types.h"
#include "storage/disk.h"

namespace quorate::cluster {

// Gives `messages` the records that they lack, a segment at a time. It reads about a mebibyte,
// and returns the start of the list as far as that has completed it.
absl::StatusOr<std::vector<queue::OutboxMessage>> ReadOutboxRecords(
    const storage::DiskView& view, GroupId shard, std::vector<queue::OutboxMessage> messages);

}  // namespace quorate::cluster
