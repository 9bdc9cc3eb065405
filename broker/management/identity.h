#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace quorate::management {

struct ListenerInfo {
  // As RabbitMQ names them: "amqp", "amqp/ssl", "http", "https", "http/prometheus", "clustering".
  std::string protocol;
  std::string host;
  uint16_t port = 0;
};

// What a node says about itself.
struct Identity {
  std::string name;
  std::string version;
  std::vector<ListenerInfo> listeners;
  // It gives a new cluster other users, so the guest of an untouched topology is nobody.
  bool replaces_guest = false;
};

}  // namespace quorate::management
