#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/time.h"
#include "broker/cluster/node.h"

// SIGTERM and SIGINT.

namespace quorate::daemon {

// From now on they end the process at once, with status 0. That suits a node that is still
// starting, which has nothing to hand over and may be waiting for room on its disk.
void ExitOnStopSignal();

// From now on they make WaitForStop() return true instead.
void DeferStopSignal();

// As if SIGINT had arrived. Thread-safe.
void RequestStop();

// Whether SIGINT has arrived. Unlike SIGTERM, it does not wait until the node can be spared.
bool IsStopUrgent();

// Returns false if no stop is asked for within about `timeout`.
bool WaitForStop(Duration timeout);

// Returns once the cluster can spare the node, `limit` has passed, or the stop is urgent. The
// node serves on meanwhile, and `upkeep` is called several times a second.
void HoldStop(cluster::Node& node, Duration limit, absl::FunctionRef<void()> upkeep);

// Runs the program again in this process, with the same arguments, as if it had been killed and
// started. It returns only if that fails.
absl::Status RestartProcess();

}  // namespace quorate::daemon
