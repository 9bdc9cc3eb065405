#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "broker/queue/record.h"

// Sending dead letters back to the queues that they died in.

namespace quorate::queue {

// A lane's backlog can be taken only from its head, so each message that a replay passes over costs
// memory from then on. A replay that would pass over more than this many is refused.
inline constexpr uint64_t kMostPassedOver = 100'000;

// Where a dead letter last died, and how it had been published.
struct Origin {
  std::string_view queue;
  std::string_view exchange;
  std::string_view routing_key;
};

// Nothing unless the broker itself made it a dead letter: a publisher may write any x-death header.
// The result views the record's properties.
std::optional<Origin> OriginOf(const Record& record);

}  // namespace quorate::queue
