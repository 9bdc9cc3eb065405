#pragma once

#include <vector>

#include "base/bytes.h"
#include "base/lifetime.h"
#include "broker/catalog/catalog.h"
#include "broker/cluster/context/loop_context.h"

// How a shard comes to fit the catalog again after a disaster.

namespace quorate::cluster {

// The entries that give the shard just the queues that the catalog has in it. It has none from
// `next_queue` on, as far as is known. With `is_successor`, its senders start again.
std::vector<SharedBytes> RepairEntries(const catalog::Catalog& catalog, GroupId shard,
                                       QueueId next_queue, bool is_successor);

// Makes the first replica of `successor` from what this node has stored of its predecessor, if
// anything, and erases that. Neither may be running. It does nothing if it has been done before,
// and starts again after a crash.
void FoundSuccessor(const LoopContext& context, const Lifetime& lifetime,
                    const proto::Placement& successor);
// Whether that has been done on this node, even if the replica has been discarded since.
bool HasBeenFounded(const storage::DiskView& view, GroupId successor);

}  // namespace quorate::cluster
