#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "broker/cluster/client/topology_admin.h"
#include "simulation/fleet.h"

namespace quorate::simulation {

// The same steady traffic through each of some queues, from clients that are spread evenly over the
// nodes. It is for a whole cluster without faults. Every call runs the world.
class EvenLoad {
 public:
  // Declares the queues.
  EvenLoad(World& world, Fleet& fleet, size_t queues);
  ~EvenLoad();

  void Start();
  // Fails the run unless all that was published is confirmed and delivered, once.
  void Finish();

 private:
  class Flow;

  World& world_;
  Fleet& fleet_;
  cluster::TopologyAdmin admin_;
  std::vector<QueueRef> queues_;
  std::vector<std::unique_ptr<Flow>> flows_;
  bool is_publishing_ = true;
};

}  // namespace quorate::simulation
