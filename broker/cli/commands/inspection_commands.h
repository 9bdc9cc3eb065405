#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "base/time.h"
#include "broker/cli/commands/client_commands.h"

// The commands that tell what is wrong and where a message went.

namespace quorate::cli {

struct PeekTerms {
  std::string name;
  // It names a delayed exchange, and not a queue.
  bool in_exchange = false;
  // As the HTTP API spells it. Empty for the usual one.
  std::string state;
  uint64_t offset = 0;
  uint64_t count = 0;
};

absl::Status Peek(const Invocation& call, const PeekTerms& terms);
// The publication has no body.
absl::Status Explain(const Invocation& call, const Publication& publication);
absl::Status ShowHealth(const Invocation& call, Duration unacknowledged_age, Duration waiting_age);

}  // namespace quorate::cli
