#pragma once

#include "storage/rocks/database.h"

namespace quorate::storage {

// Gives the space of deleted data back to the file system, where that is worth the copying. RocksDB
// does so by itself only as later writes push the deletions down. Blocks while it compacts.
//
// An `idle` node goes after smaller gains, since an alarm may be what keeps it idle.
void ReclaimSpace(const Database& database, bool idle);

}  // namespace quorate::storage
