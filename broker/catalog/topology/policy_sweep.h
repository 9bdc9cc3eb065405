#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "broker/catalog/arguments/policy_set.h"
#include "broker/catalog/topology/topology.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

struct VhostNode;

// Tries a virtual host's changed policies on each of its queues and exchanges, a step at a time.
// The topology may change between steps. What is declared later has chosen its own policies.
class PolicySweep {
 public:
  // For the changes so far. `topology` must outlive it.
  PolicySweep(const Topology& topology, std::string vhost);

  bool IsFinished() const { return topology_.HasSettledPolicies(vhost_, completes_); }

  // Tries at most one pattern. Whatever it returns must have been through the log before the next
  // step.
  std::optional<proto::PolicyAssignments> Step();

 private:
  // What has a place in the list. It may have gone since.
  struct Target {
    PolicyTarget target;
    const AppliedPolicies* policies = nullptr;
    size_t argument_bytes = 0;
  };

  std::optional<Target> FindTarget(const VhostNode& host) const;
  void Conclude(const VhostNode& host, const Target& target, const proto::ChosenPolicies& chosen);

  const Topology& topology_;
  const std::string vhost_;
  const uint64_t completes_;
  // The list is these two, in this order.
  std::vector<QueueRef> queues_;
  std::vector<std::string> exchanges_;

  // The revision that all of the following rests on. When that changes, it goes back to `done_`.
  uint64_t revision_ = 0;
  size_t done_ = 0;
  size_t next_ = 0;
  std::optional<PolicyChoice> choice_;
  proto::PolicyAssignments found_;
  size_t found_weight_ = 0;
};

}  // namespace quorate::catalog
