#pragma once

#include <string_view>

namespace quorate::links {

// All that a bridge makes for itself in RabbitMQ has a name that begins so.
inline constexpr std::string_view kBridgePrefix = "quorate.bridge.";

// The name of its connections, on both sides.
inline constexpr std::string_view kBridgeTitle = "Quorate migration";

}  // namespace quorate::links
