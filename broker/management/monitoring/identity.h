#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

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

// What this process uses, and what it may use. Sizes are in bytes.
struct Resources {
  uint64_t memory_used = 0;
  uint64_t memory_limit = 0;
  uint64_t disk_free = 0;
  uint64_t disk_free_limit = 0;
  bool memory_alarm = false;
  bool disk_alarm = false;
  uint64_t open_files = 0;
  uint64_t max_files = 0;
  // Of the first of its certificates to expire. The epoch if it has none.
  WallTime certificate_expiry;
};

// Thread-safe, and does not block. Its figures may be a second old.
using ResourceSource = std::function<Resources()>;

}  // namespace quorate::management
