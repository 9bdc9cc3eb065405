#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/segment.h"
#include "broker/queue/shard/shard.h"
#include "proto/browsing.pb.h"

// Looking into a shard's queues. Nothing here changes them, or what a replica has cached.

namespace quorate::queue {

inline constexpr int kMostExactRanges = 500;

struct BrowsedPage {
  // Its messages lack what only their records and the index tell.
  proto::BrowseAnswer answer;
  // One for each message. Empty if it has to be read from a segment.
  std::vector<StoredMessage> cached;
};

// Ready messages come in the order of delivery, delayed ones by due time, and unacknowledged ones
// by priority and then by age. A deep backlog costs no more than a short one.
BrowsedPage Browse(const Shard& shard, const proto::BrowseQuestion& question);

// For each of a queue's consumers that holds anything: a number that tells it from the queue's
// others, and that of its oldest delivery.
void VisitOldestDeliveries(const Shard& shard, QueueId queue,
                           absl::FunctionRef<void(uint64_t consumer, uint64_t delivery)> visit);

}  // namespace quorate::queue
