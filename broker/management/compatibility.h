#pragma once

#include <string_view>

namespace quorate::management {

// What tools that check RabbitMQ's version are told.
inline constexpr std::string_view kRabbitMqVersion = "4.2.0";

}  // namespace quorate::management
