#pragma once

#include <string>

#include "broker/cluster/client/gateway.h"
#include "simulation/scenario.h"
#include "simulation/workload/workload.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

// An operator who keeps moving queues, and changing how many replicas they have.
class Shuffler {
 public:
  Shuffler(World& world, const Scenario& scenario, const Workload& workload);

  void Stop() { is_stopped_ = true; }
  // Describes a queue that is not yet where it should be; empty if there is none.
  std::string FindMisplacedQueue() const;

 private:
  void Act();
  void Move(cluster::Gateway& gateway);
  void ChangeReplicas(cluster::Gateway& gateway);

  World& world_;
  const Workload& workload_;
  const bool changes_replicas_;
  bool is_stopped_ = false;
};

}  // namespace quorate::simulation
