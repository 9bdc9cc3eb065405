#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/time.h"
#include "broker/cluster/topology_admin.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

inline constexpr const char* kVhost = "/";
inline constexpr const char* kFanoutExchange = "amq.fanout";
inline constexpr const char* kDelayedExchange = "later";

// A queue that clients declare, and what its arguments allow it to do with a message.
struct QueueSpec {
  enum class Entrance : uint8_t {
    kByName,
    kFanout,   // also bound to kFanoutExchange
    kDelayed,  // reached through kDelayedExchange
    kDeadLetters,
  };

  const std::string& name() const { return declaration.name; }

  cluster::TopologyAdmin::QueueDeclaration declaration;
  Entrance entrance = Entrance::kByName;
  // Nobody deletes or purges it, and it never goes by itself.
  bool lasting = true;
  const QueueSpec* dead_letter_queue = nullptr;

  // Its messages expire, some of them sooner than this.
  Duration ttl{};
  bool drops_head = false;
  bool refuses = false;
  bool dead_letters_refused = false;
  uint32_t delivery_limit = 0;
  Duration retry_delay{};
  uint8_t max_priority = 0;
  bool single_active = false;
  bool deduplicates = false;
};

// The plain queues, and some of those with each feature. The first is a plain one. The pointers
// between them survive a move of the vector.
std::vector<QueueSpec> DrawQueues(World& world);

}  // namespace quorate::simulation
