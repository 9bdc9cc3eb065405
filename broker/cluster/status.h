#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/ids.h"

namespace quorate::cluster {

struct MemberStatus {
  std::string name;
  std::string address;
  std::string zone;
  uint32_t supported_version = 0;
  // Whether the node that was asked has heard from it lately.
  bool reachable = false;
  bool ready = false;
  // It is being removed or replaced.
  bool leaving = false;
  std::string alarm;
};

struct ReplicaStatus {
  std::string member;
  bool voter = false;
  // Committed entries that it has not stored.
  uint64_t lag = 0;
};

struct GroupStatus {
  GroupId id;
  // Empty if no leader answered. Then `replicas` only says where the group is placed.
  std::string leader;
  Term term;
  Index commit;
  uint64_t queues = 0;
  // Its replicas are still moving.
  bool moving = false;
  std::vector<ReplicaStatus> replicas;
};

// Empty until the node belongs to a cluster.
struct ClusterStatus {
  uint32_t version = 0;
  std::vector<MemberStatus> members;
  // The catalog first.
  std::vector<GroupStatus> groups;
};

// The state of one replica on this node.
struct ReplicaDigest {
  GroupId group;
  Index applied;
  uint64_t hash = 0;
  bool leading = false;
  // Its hash once differed from its leader's.
  bool diverged = false;
};

}  // namespace quorate::cluster
