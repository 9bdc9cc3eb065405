#pragma once

#include <cstdint>
#include <string>

#include "broker/amqp/frame.h"
#include "broker/server/socket.h"

namespace quorate::server {

// Who is at the other end of a connection, and what the handshake agreed.
struct Client {
  // No other connection of the loop has had it.
  uint64_t number = 0;
  Peer peer;
  std::string user;
  std::string vhost;

  // RabbitMQ's, until the client has chosen.
  uint32_t frame_max = 2 * amqp::kMinFrameMax;
  uint16_t channel_max = 0;
  uint16_t heartbeat_seconds = 0;

  bool understands_login_refusal = false;
  bool understands_cancel = false;
  bool understands_blocked = false;
  // Kombu expects this of any broker that does not call itself RabbitMQ.
  bool qos_reaches_running_consumers = false;
};

}  // namespace quorate::server
