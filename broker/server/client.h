#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/time.h"
#include "broker/amqp/frame.h"
#include "broker/server/socket.h"

namespace quorate::proto {
class ConnectionReport;
}  // namespace quorate::proto

namespace quorate::server {

// Who is at the other end of a connection, and what the handshake agreed.
struct Client {
  // No other connection of the loop has had it.
  uint64_t number = 0;
  Link link;
  // "127.0.0.1:40312 -> 127.0.0.1:5672"
  std::string name;
  WallTime connected_at;
  std::optional<tls::SessionInfo> tls;

  std::string mechanism;
  // The fields of a valid AMQP table.
  std::string properties;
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

void Describe(const Client& client, proto::ConnectionReport& report);

}  // namespace quorate::server
