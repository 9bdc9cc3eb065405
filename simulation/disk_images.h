#pragma once

#include "base/ids.h"
#include "storage/memory_disk.h"

// What the faults need to know of a disk's contents, and do to them.

namespace quorate::simulation {

bool IsSameMember(const storage::MemoryImage& one, const storage::MemoryImage& other);

// Whether a node started on `witness` would know that one started on `copy` has an old disk.
bool WouldExpose(const storage::MemoryImage& witness, const storage::MemoryImage& copy);

// Changes a counter of some queue, which no client of the simulation sees. Returns the queue's
// shard, or zero if there is no queue.
GroupId CorruptShard(storage::MemoryImage& image);

}  // namespace quorate::simulation
