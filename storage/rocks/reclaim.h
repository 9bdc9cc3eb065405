#pragma once

#include "storage/rocks/database.h"

namespace quorate::storage {

// Gives the space of deleted data back to the file system, where that is worth the copying. RocksDB
// does so by itself only as later writes push the deletions down. Blocks while it compacts.
void ReclaimSpace(const Database& database);

}  // namespace quorate::storage
