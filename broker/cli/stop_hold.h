#pragma once

#include "absl/functional/function_ref.h"
#include "base/time.h"
#include "broker/cluster/node.h"

namespace quorate::cli {

// Returns once the cluster can spare the node, `limit` has passed, or the stop is urgent. The
// node serves on meanwhile, and `upkeep` is called several times a second.
void HoldStop(cluster::Node& node, Duration limit, absl::FunctionRef<void()> upkeep);

}  // namespace quorate::cli
