#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"
#include "base/lifetime.h"
#include "base/loop.h"

namespace quorate::session {

class Client;

// Lets only so many clients of a loop set up or end their sessions at a time. When thousands come
// or go at once, every step of everyone else's commits would otherwise wait for all of them.
class Lobby {
 public:
  static constexpr size_t kPlaces = 128;
  // One that waits for something else, such as a shard without a leader, then makes room.
  static constexpr Duration kLongestStay{400};

  explicit Lobby(Loop& loop) : loop_(loop) {}

  // Gives a ticket, which is not zero. Unless that is admitted at once, the client gets a turn when
  // it is.
  uint64_t Join(WeakRef<Client> client);
  bool Admits(uint64_t ticket) const { return !waiting_.contains(ticket); }
  // Whether or not it has been admitted.
  void Leave(uint64_t ticket);

 private:
  void Admit();

  Loop& loop_;
  uint64_t last_ticket_ = 0;
  absl::btree_map<uint64_t, WeakRef<Client>> waiting_;
  // With the time of admission, which rises with the ticket.
  absl::btree_map<uint64_t, Instant> inside_;
  bool will_look_again_ = false;
  Lifetime lifetime_;
};

}  // namespace quorate::session
