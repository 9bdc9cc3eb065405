#pragma once

#include <cstdint>

namespace quorate::amqp091 {

// What connection.tune offers. The defaults are RabbitMQ's.
struct Options {
  uint16_t heartbeat_seconds = 60;
  // At least 4096.
  uint32_t frame_max = 131072;
  // Zero leaves it to the client.
  uint16_t channel_max = 2047;
};

}  // namespace quorate::amqp091
