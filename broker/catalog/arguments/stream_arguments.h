#pragma once

#include <optional>
#include <string_view>

#include "broker/catalog/arguments/arguments.h"
#include "proto/shard.pb.h"

namespace quorate::catalog {

// Reads a positive number and one of s, m, h, D, M and Y, such as "7D".
std::optional<Duration> ParseAge(std::string_view text);
inline constexpr std::string_view kAgeExpected =
    "expected a positive number and one of s, m, h, D, M and Y, such as 7D";

// What a policy can set too.
proto::QueueConfig::Stream ReadRetention(ArgumentReader& reader);

// Refuses the arguments that mean nothing for a stream.
void RefuseQueueArguments(ArgumentReader& reader);
// And those that mean nothing for any other queue.
void RefuseStreamArguments(ArgumentReader& reader);

}  // namespace quorate::catalog
