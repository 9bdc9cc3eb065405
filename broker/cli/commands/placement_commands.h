#pragma once

#include <istream>
#include <string>

#include "absl/status/status.h"
#include "broker/cli/commands/client_commands.h"

// The commands of `quorate cluster` that change where queues live.

namespace quorate::cli {

absl::Status Rebalance(const Invocation& call);
// With `wait`, returns only once the queue has arrived.
absl::Status MoveQueue(const Invocation& call, const std::string& queue, const std::string& node,
                       bool wait);
// Lists what may be lost, and unless it is `confirmed` asks before it rebuilds anything.
absl::Status RebuildShards(const Invocation& call, bool confirmed, std::istream& in);

}  // namespace quorate::cli
