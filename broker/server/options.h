#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "base/time.h"

namespace quorate::server {

// Which name in a client's certificate is its user, for the mechanism EXTERNAL.
enum class CertificateLogin { kDistinguishedName, kCommonName };

// The settings of AMQP. The defaults are RabbitMQ's, which applications are used to.
struct Options {
  static constexpr size_t kLargestMessageSize = size_t{32} << 20;

  // What connection.tune offers. `frame_max` is at least 4096 and `channel_max` at least 1.
  uint16_t heartbeat_seconds = 60;
  uint32_t frame_max = 131072;
  uint16_t channel_max = 2047;

  // Of a body, up to kLargestMessageSize.
  size_t max_message_size = size_t{16} << 20;
  // For `quorum` queues without a timeout of their own. Zero means none.
  Duration consumer_timeout = std::chrono::minutes(30);
  // From accepting a socket until connection.open-ok, TLS included.
  Duration handshake_timeout = std::chrono::seconds(10);
  // Sockets on this node. Zero means as many as its file descriptors allow, less a reserve.
  size_t max_connections = 0;

  CertificateLogin certificate_login = CertificateLogin::kDistinguishedName;
};

}  // namespace quorate::server
