#pragma once

#include <chrono>
#include <cstdint>

namespace quorate::simulation {

// What one machine's loops, disk and port have done.
struct Usage {
  uint64_t tasks = 0;
  std::chrono::nanoseconds charged{};
  // Sent and received. Packets that are handed over together make one message.
  uint64_t network_messages = 0;
  uint64_t network_bytes = 0;
  uint64_t disk_bytes = 0;
  uint64_t fsyncs = 0;
};

}  // namespace quorate::simulation
