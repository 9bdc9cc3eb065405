#pragma once

#include "base/time.h"

// SIGTERM and SIGINT.

namespace quorate::cli {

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

}  // namespace quorate::cli
