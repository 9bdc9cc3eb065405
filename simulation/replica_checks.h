#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "proto/cluster.pb.h"
#include "simulation/fleet.h"

namespace quorate::simulation {

// Watches what clients cannot see: the packets between nodes, their disks, and the hashes of their
// replicas. These fail a seed at the cause, which may be long before a client would have noticed.
class ReplicaChecks {
 public:
  // `on_delicate_moment` hears of each machine that votes, or takes part in a snapshot.
  ReplicaChecks(World& world, Fleet& fleet, std::function<void(Machine&)> on_delicate_moment);

  // Once every queue is empty and the cluster idle, these should become empty too.
  std::string FindLaggingReplica();
  std::string FindCorruptReplica() const;
  std::string FindUnreleasedSpace() const;
  // Whether a message may be on its way from one queue to another.
  bool IsForwarding() const;
  // A recovered cluster is a new one, whose history may differ.
  void ForgetHistory();

 private:
  void Inspect(const Port& from, const Port& to, const raft::Packet& packet);
  void CheckVote(Machine& voter, GroupId group, const proto::RaftMessage& vote);
  void CompareHashes();
  void CheckVersions() const;
  void NoticeBrakes() const;

  World& world_;
  Fleet& fleet_;
  std::function<void(Machine&)> on_delicate_moment_;
  proto::Envelope envelope_;
  uint64_t cluster_ = 0;
  std::map<std::pair<GroupId, Term>, uint64_t> leaders_;
  // By group, term and voter.
  std::map<std::tuple<GroupId, Term, uint64_t>, uint64_t> votes_;
  std::map<std::pair<GroupId, Index>, uint64_t> hashes_;
};

}  // namespace quorate::simulation
