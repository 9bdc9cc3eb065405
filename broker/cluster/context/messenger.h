#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/lifetime.h"
#include "broker/cluster/context/node_context.h"
#include "broker/cluster/context/peer_message.h"
#include "raft/network.h"

namespace quorate::cluster {

struct PeerState {
  std::string address;
  // The address of the member through which to reach it. Empty while the direct link works.
  std::string relay;
  bool reachable = false;
  bool may_lead = false;
  uint64_t disk_room = 0;
  // See NodeOptions.
  std::string stream_address;
  std::string streams_address;

  bool operator==(const PeerState&) const = default;
};

using Peers = absl::btree_map<MemberId, PeerState>;

// Sends one loop's messages, in batches, to this node or others. Any message to another node may
// be lost; those of one kind of traffic otherwise keep their order while the route stays the same.
class Messenger {
 public:
  Messenger(const NodeContext& node, Loop& loop, uint32_t loop_index);

  void Send(MemberId to, PeerMessage message, raft::Traffic traffic = raft::Traffic::kControl);
  // To this node and every peer.
  void Broadcast(const PeerMessage& message);
  // Never through a relay. `to` is zero if this node does not know who is there.
  void SendToAddress(const std::string& address, MemberId to, PeerMessage message);
  // Passes on a message that came for another member.
  void Relay(PeerMessage message);

  const Peers& peers() const { return peers_; }
  bool Reaches(MemberId member) const {
    const auto found = peers_.find(member);
    return found != peers_.end() ? found->second.reachable : member == node_.self;
  }
  void SetPeers(Peers peers) { peers_ = std::move(peers); }
  // While muted it sends nothing to other nodes.
  void SetMuted(bool muted) { muted_ = muted; }

 private:
  void Address(PeerMessage& message, MemberId to) const;
  void Enqueue(const std::string& address, raft::Traffic traffic, PeerMessage message);
  void Flush();

  const NodeContext& node_;
  // So a busy loop delays no other, and the receiver can read them in parallel.
  const uint32_t data_track_;
  Peers peers_;
  bool muted_ = false;
  std::vector<PeerMessage> local_;
  absl::btree_map<std::pair<raft::Track, std::string>, std::vector<raft::Packet>> remote_;
  Deferred flush_;
};

}  // namespace quorate::cluster
