#pragma once

#include "absl/functional/any_invocable.h"
#include "base/fifo.h"
#include "base/lifetime.h"
#include "broker/catalog/arguments/policy_set.h"
#include "broker/cluster/client/gateway.h"
#include "proto/topology.pb.h"

namespace quorate::cluster {

// Finds the policies of the queues and exchanges that one loop is about to declare. They take turns
// at trying a pattern, in slices, so that a slow one holds up only the declarations that need it.
class PolicyChooser {
 public:
  using Callback = absl::AnyInvocable<void(proto::TopologyCommand)>;

  explicit PolicyChooser(Gateway& gateway)
      : gateway_(gateway), work_(gateway.loop(), [this] { Work(); }) {}

  // `done` gets the declaration with its policies. It may run inside the call, and does not run if
  // the sender ends first.
  void Choose(proto::TopologyCommand declaration, Callback done);

 private:
  struct Job {
    proto::TopologyCommand declaration;
    catalog::PolicyChoice choice;
    SenderId sender;
    Callback done;
  };

  void Work();
  void Continue(Job job);

  Gateway& gateway_;
  Fifo<Job> jobs_;
  Deferred work_;
};

}  // namespace quorate::cluster
