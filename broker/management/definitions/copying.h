#pragma once

#include <cstddef>

#include "absl/functional/any_invocable.h"
#include "base/loop.h"
#include "broker/catalog/topology/topology.h"
#include "broker/catalog/topology/topology_listing.h"

namespace quorate::cluster {
class Gateway;
}  // namespace quorate::cluster

namespace quorate::management {

using CopyScope = catalog::TopologyCopier::Scope;

// Copies the gateway's topology a slice at a time, and calls `done` on `background`. Thread-safe.
void CopyTopology(cluster::Gateway& gateway, Loop& background, CopyScope scope,
                  absl::AnyInvocable<void(catalog::Topology)> done);

// Call it in the background after freeing a copy of that many bytes. The allocator would keep them
// for that thread alone, and they would count toward the memory alarm.
void ReturnToSystem(size_t freed_bytes);

}  // namespace quorate::management
