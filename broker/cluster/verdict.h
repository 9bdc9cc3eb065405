#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "broker/cluster/context.h"
#include "storage/disk.h"

// The verdict that a node's data cannot be trusted, and must be rebuilt from the others.

namespace quorate::cluster {

// Stores the verdict, and then ends the node with an Aborted status. Call it from the first loop.
void Condemn(Context& context, std::string_view reason);

// Aborted, with the reason, if the node was condemned as a member of `cluster`.
absl::Status ReadVerdict(const storage::DiskView& view, uint64_t cluster);

}  // namespace quorate::cluster
