#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "base/time.h"

namespace quorate::mqtt {

struct Options {
  // For a user name that names none.
  std::string vhost = "/";
  // It is also what a lasting session of MQTT 3.1.1 gets.
  Duration max_session_expiry = std::chrono::hours(24);
  // How many deliveries a client may leave unacknowledged, unless it asks for fewer.
  uint32_t prefetch = 128;
  // Of each virtual host. By default, a thirty-second of the node's memory limit.
  std::optional<size_t> retained_bytes;
};

}  // namespace quorate::mqtt
