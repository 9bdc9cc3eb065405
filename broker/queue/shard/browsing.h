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
using DeliveryVisitor =
    absl::FunctionRef<void(uint64_t arrival, ConsumerRef consumer, uint64_t delivery)>;
void VisitOldestDeliveries(const Shard& shard, QueueId queue, DeliveryVisitor visit);

// For each lane that may have ready messages: the id of the first, and the one after the last.
void VisitReadyIds(const Shard& shard, QueueId queue,
                   absl::FunctionRef<void(uint32_t lane, IdRange ids)> visit);

struct MostReturned {
  uint32_t lane = 0;
  uint64_t id = 0;
  uint32_t returns = 0;
  // Absent while it is ready.
  std::optional<ConsumerRef> holder;
};

// Among the latest deliveries and the first ready messages, which is where one that is given back
// again and again spends its time.
MostReturned FindMostReturned(const Shard& shard, QueueId queue);

}  // namespace quorate::queue
