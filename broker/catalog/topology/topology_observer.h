#pragma once

#include "broker/catalog/model/entities.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// Hears of the changes that one sender's commands make, in the middle of each. It must not use the
// topology, except in Follows() and OnCommand().
class TopologyObserver {
 public:
  virtual ~TopologyObserver() = default;

  // Whether it wants to hear of that sender's next batch.
  virtual bool Follows(SenderId sender) const = 0;
  // Before a command is carried out. The rest tell of what that does.
  virtual void OnCommand(const proto::TopologyCommand& command, bool creates) = 0;
  virtual void OnQueue(const Queue& queue, bool exists) = 0;
  virtual void OnExchange(const Exchange& exchange, bool exists) = 0;
  virtual void OnBinding(const Binding& binding, bool exists) = 0;
};

}  // namespace quorate::catalog
