#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "base/time.h"

namespace quorate::queue {
class Shard;
}  // namespace quorate::queue

namespace quorate::cluster {

// The numbers cross the wire.
enum class DiskShortage : uint8_t {
  kNone = 0,
  // The broker moves messages between queues only slowly.
  kBelowLimit = 1,
  // It moves none.
  kSevere = 2,
};

struct Alarm {
  // Why publishers are blocked; empty if they are not.
  std::string reason;
  DiskShortage disk = DiskShortage::kNone;

  bool operator==(const Alarm&) const = default;
};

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
  // How far its wall clock is ahead of the others'. Zero unless it is clearly wrong.
  Duration clock_error{};
  // Only from Node::Inspect(). It is stopping, or has been let go.
  bool stopping = false;
};

// For logs and reports: that the wall clock of `member` is ahead by `error`, or behind.
std::string ClockErrorText(std::string_view member, Duration error);

struct ReplicaStatus {
  std::string member;
  bool voter = false;
  // Committed entries that it has not stored.
  uint64_t lag = 0;
  // Whether its member is reachable and ready. False if no leader answered.
  bool ready = false;
  // Only from Node::Inspect(). It keeps up with the leader, and its member means to stay.
  bool current = false;
};

// What is left of a shard that has no leader, and can reach no majority of its voters.
struct Loss {
  // The member with the most complete replica. Empty if none is left.
  std::string survivor;
  MemberId survivor_id;
  std::vector<MemberId> voters;
};

struct QueueName {
  std::string vhost;
  std::string name;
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
  // How many it should have, members permitting.
  uint32_t wanted_replicas = 0;
  std::optional<Loss> loss;
  // The first few of its queues, if it has no leader.
  std::vector<QueueName> waiting_queues;
};

// Empty until the node belongs to a cluster.
struct ClusterStatus {
  uint32_t version = 0;
  std::vector<MemberStatus> members;
  // The catalog first.
  std::vector<GroupStatus> groups;
};

// By name, so one that is being replaced and its successor are one.
struct MemberCounts {
  uint32_t all = 0;
  uint32_t reachable = 0;
  // For each of the others.
  std::map<std::string, bool> reaches;
};

// Counted since the node started.
struct ReplicaCounters {
  uint64_t elections_won = 0;
  // From proposal to commit, for a sample of the entries that this replica proposed.
  Duration commit_time{};
  uint64_t timed_commits = 0;
};

// One group on this node, as it is now. The Raft figures are zero for a local shard.
struct GroupView {
  GroupId id;
  // Null for the catalog.
  const queue::Shard* shard = nullptr;
  // Always true for a local shard.
  bool leading = false;
  bool has_leader = false;
  // It leads, and slows its senders for a replica that is far behind.
  bool is_braking = false;
  // It is in the middle of an entry, and applies no other.
  bool is_stalled = false;
  Term term;
  Index applied;
  // The highest that this replica has heard of.
  Index commit;
  Index last_written;
  // The log starts after this.
  Index truncated;
  ReplicaCounters counters;
};

struct MemberAnswer {
  std::string member;
  // Absent if the member is down, or did not answer in time.
  std::optional<SharedBytes> answer;
};

// Which responder a question is for. The numbers cross the wire.
enum class Subject : char {
  kManagement = 1,
  kCensus = 2,
  kBrowsing = 3,
  kStopping = 4,
  kTenants = 5,
  kDemand = 6,
};

// Runs on the first loop. It may call `answer` later, from any thread, with up to 64 MiB.
using Responder =
    std::function<void(SharedBytes question, absl::AnyInvocable<void(std::string)> answer)>;

// The state of one replica on this node.
struct ReplicaDigest {
  GroupId group;
  Index applied;
  uint64_t hash = 0;
  bool leading = false;
  // Its hash once differed from its leader's.
  bool diverged = false;
};

// Says which groups would lack a majority of current replicas if the member stopped now. Empty if
// none would. `status` must come from Node::Inspect().
std::string FindGroupsAtRisk(const ClusterStatus& status, const std::string& member);

// Names the first few, and counts the rest.
std::string NameSomeGroups(const std::vector<GroupId>& groups);

}  // namespace quorate::cluster
