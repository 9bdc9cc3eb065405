#pragma once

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

}  // namespace quorate::management
