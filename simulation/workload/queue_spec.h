#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/time.h"
#include "broker/catalog/model/requests.h"
#include "proto/topology.pb.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

inline constexpr const char* kVhost = "/";

// A queue that clients declare, and what its arguments allow it to do with a message.
struct QueueSpec {
  enum class Entrance : uint8_t {
    kByName,
    kFanout,     // by name, or through an exchange that it shares with others
    kCopied,     // by name, with a blind copy to its partner
    kAlternate,  // through an exchange that routes nothing but has an alternate
    kHashed,     // through an exchange that divides the keys between it and its partner
    kDelayed,
    kDeadLetters,
    kBehindPartner,  // nobody publishes to it directly
  };

  const std::string& name() const { return declaration.name; }
  bool has_publishers() const {
    return entrance != Entrance::kDeadLetters && entrance != Entrance::kBehindPartner;
  }
  // Only a cluster at kSafeMovesVersion keeps the promises about it.
  bool needs_safe_moves() const { return keeps_dead_letters || is_replayed; }
  // Whether it lets quick consumers look ahead.
  bool may_reserve() const { return !drops_head && !refuses && !is_lossy; }
  // Where its publishers send, other than the default exchange.
  std::string exchange() const;

  catalog::QueueDeclaration declaration;
  Entrance entrance = Entrance::kByName;
  // Nobody deletes or purges it, and it never goes by itself.
  bool lasting = true;
  bool has_consumers = true;
  const QueueSpec* partner = nullptr;
  const QueueSpec* dead_letter_queue = nullptr;
  // Its dead letters are routed to itself as well, which only cycle detection prevents.
  bool has_cycle = false;
  // What is rejected waits in its partner, expires there, and returns for another lap.
  bool has_laps = false;
  // It expires and drops messages without dead-lettering them.
  bool is_lossy = false;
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
  // It forgets ids so soon that nobody repeats one.
  bool is_forgetful = false;
  // Its dead letters go through an exchange whose binding comes and goes.
  bool keeps_dead_letters = false;
  // Its messages are replayed to the queues that they died in, and come back.
  bool is_replayed = false;
  // A message may arrive twice, because its route can change while it is on its way.
  bool may_repeat = false;
};

// The plain queues, and some of those with each feature. The first is a plain one, and one that
// is replayed is last. The pointers
// between them survive a move of the vector.
std::vector<QueueSpec> DrawQueues(World& world);

// What leads from a queue that keeps its dead letters to its dead-letter queue.
proto::BindingDefinition DeadLetterBindingOf(const QueueSpec& spec);

// What a client declares, in order, before it uses a queue.
using SetupStep =
    std::variant<const QueueSpec*, proto::ExchangeDefinition, proto::BindingDefinition>;
std::vector<SetupStep> SetupOf(const QueueSpec& spec);

}  // namespace quorate::simulation
