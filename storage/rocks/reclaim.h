#pragma once

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "storage/rocks/committer.h"
#include "storage/rocks/database.h"

namespace quorate::storage {

// Gives the space of deleted data back to the file system, where that is worth the copying. RocksDB
// does so by itself only as later writes push the deletions down. Blocks while it compacts.
//
// An `idle` node goes after smaller gains, since an alarm may be what keeps it idle.
void ReclaimSpace(const Database& database, bool idle);

// A bulk file goes once all of it is dead, so a few old messages can keep many. If those files
// waste `worthwhile`, this reads what is left in them, and hands it to `move` a step at a time,
// until that returns false.
void MoveRemnants(const Database& database, uint64_t worthwhile,
                  absl::FunctionRef<bool(std::span<const Remnant>)> move);

}  // namespace quorate::storage
