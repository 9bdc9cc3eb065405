#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/fifo.h"
#include "broker/cluster/context.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/group.h"
#include "broker/queue/shard.h"

namespace quorate::cluster {

// On a shard's leader, keeps each queue's configuration equal to what the catalog makes of its
// arguments and policies.
//
// It compares the two whenever either may have changed, and remembers nothing that matters. So a
// crash, or a declaration that races with a policy, needs no repair of its own.
class Configurer {
 public:
  Configurer(Context& context, const Gateway& gateway, queue::Shard& shard)
      : context_(context), gateway_(gateway), shard_(shard) {}

  // Call it before each proposal from a client: whoever has been told that a policy is set then
  // finds it in force. It costs nothing unless policies have changed.
  void FollowPolicies(Group& group);
  void OnApplied(const Group& group);
  void Tick(Group& group);
  void OnLeadershipChanged();

 private:
  // Compares the first `count` of `unchecked_`.
  void Check(Group& group, size_t count);

  Context& context_;
  const Gateway& gateway_;
  queue::Shard& shard_;
  // The policies that every queue outside `unchecked_` has been compared with in this term, and the
  // cluster's version then.
  std::optional<std::pair<uint64_t, uint32_t>> policies_;
  Fifo<QueueId> unchecked_;
};

}  // namespace quorate::cluster
