#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"

namespace quorate::cluster {

// Finds a cluster for a node that has none: it joins the one that its peers belong to, or founds
// one once every peer has said that it has none either.
class Bootstrap {
 public:
  // Called once, with the cluster's id, its founding roster, the revision that admits this node,
  // and the version that the cluster has reached.
  using Adopter = std::function<void(uint64_t cluster, proto::Roster founding, uint64_t since,
                                     uint32_t version)>;

  Bootstrap(LoopContext& context, Adopter adopt);

  void Tick();
  void HandleHello(const PeerMessage& message);
  void HandleReply(const PeerMessage& message);

 private:
  struct EmptyPeer {
    proto::HelloReply reply;
    Instant heard_at;
  };

  void HandleMember(const proto::HelloReply& reply);
  // Returns what stands in the way, if anything.
  std::string TryToFound();
  void Adopt(uint64_t cluster, proto::Roster founding, uint64_t since, uint32_t version);

  LoopContext& context_;
  Adopter adopt_;
  const uint64_t nonce_;
  // From --peers, sorted.
  std::vector<std::string> names_;
  absl::btree_map<std::string, EmptyPeer> empty_peers_;
  // Set once a member has answered. Then this node never founds a cluster.
  std::optional<std::string> join_obstacle_;
  MemberId replaces_;
  Metronome hellos_{2 * kTickPeriod};
  Instant next_log_;
};

}  // namespace quorate::cluster
