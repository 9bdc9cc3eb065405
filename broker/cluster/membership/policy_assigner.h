#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/lifetime.h"
#include "broker/catalog/topology/policy_sweep.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/replication/replica.h"

namespace quorate::cluster {

// On the catalog's leader, for one term: finds the queues and exchanges that changed policies apply
// to, and puts that in the log. It works in slices, and the virtual hosts take turns. The catalog
// says what is left to do, so the next leader simply starts again.
class PolicyAssigner {
 public:
  PolicyAssigner(LoopContext& context, Replica& replica)
      : context_(context), replica_(replica), work_(context.loop, [this] { Work(); }) {}

  // Call it when the catalog has changed, and in each tick.
  void Review() { work_.Schedule(); }

 private:
  void Work();
  // Null if there is nothing to do.
  catalog::PolicySweep* NextSweep();

  LoopContext& context_;
  Replica& replica_;
  std::map<std::string, catalog::PolicySweep, std::less<>> sweeps_;
  // The one that had the last turn.
  std::string vhost_;
  // An entry that the log has not taken yet.
  SharedBytes unproposed_;
  Index proposed_;
  Instant rests_until_;
  Deferred work_;
};

}  // namespace quorate::cluster
