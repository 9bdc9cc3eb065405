#pragma once

#include <map>
#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "broker/queue/consumers/consumer.h"

namespace quorate::queue {

// Decides whose turn it is among the consumers of a stream that share a group's name. A turn begins
// only once the last one's consumer has stepped down or gone.
class ConsumerGroups {
 public:
  // These do nothing for a consumer without a group. Restore() takes its role as it is, and returns
  // false if that cannot be true.
  void Join(Consumer& consumer);
  bool Restore(Consumer& consumer);
  void Leave(Consumer& consumer);
  void StepDown(Consumer& consumer);

  // Tells the consumers whose turn has come or is over. Call it after any of those but Restore().
  void AnnounceTurns();

 private:
  struct Group {
    // By arrival.
    absl::btree_map<uint64_t, Consumer*> members;
    // The one that is not waiting, if any.
    Consumer* holder = nullptr;
  };

  std::map<std::string, Group> groups_;
  absl::btree_set<std::string> changed_;
};

}  // namespace quorate::queue
