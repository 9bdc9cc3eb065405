#pragma once

#include <string_view>

#include "base/state_record.h"
#include "broker/catalog/topology_state.h"

// How the topology is saved. A record's value is a definition from proto/topology.proto. Its key is
// a prefix below and then whatever identifies it, with each name behind a byte of length.

namespace quorate::catalog {

// Then the shard and the id, as 64-bit numbers.
inline constexpr std::string_view kQueueKeyPrefix = "tq";
// Then the virtual host and the name.
inline constexpr std::string_view kExchangeKeyPrefix = "te";
// Then the virtual host, the source, 'e' or 'q', the destination, the key and the arguments.
inline constexpr std::string_view kBindingKeyPrefix = "tb";

StateRecord RecordOf(const Queue& queue);
StateRecord RecordOf(const Exchange& exchange);
StateRecord RecordOf(const BindingNode& binding);

}  // namespace quorate::catalog
