#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/lifetime.h"
#include "broker/cluster/message.h"
#include "broker/cluster/site.h"
#include "raft/network.h"

namespace quorate::cluster {

struct PeerState {
  std::string address;
  // The address of the member through which to reach it. Empty while the direct link works.
  std::string relay;
  bool reachable = false;
  bool may_lead = false;

  bool operator==(const PeerState&) const = default;
};

using Peers = absl::btree_map<MemberId, PeerState>;

// Sends one loop's messages, in batches, to this node or others. Any message to another node may
// be lost; those of one kind of traffic otherwise keep their order while the route stays the same.
class Courier {
 public:
  Courier(const Site& site, Loop& loop);

  void Send(MemberId to, Message message, raft::Traffic traffic = raft::Traffic::kControl);
  // To this node and every peer.
  void Broadcast(const Message& message);
  // Never through a relay. `to` is zero if the sender does not know who is there.
  void SendToAddress(const std::string& address, MemberId to, Message message);
  // Passes on a message that came for another member.
  void Relay(Message message);

  const Peers& peers() const { return peers_; }
  void SetPeers(Peers peers) { peers_ = std::move(peers); }
  // While muted it sends nothing to other nodes.
  void SetMuted(bool muted) { muted_ = muted; }

 private:
  void Address(Message& message, MemberId to) const;
  void Enqueue(const std::string& address, raft::Traffic traffic, Message message);
  void Flush();

  const Site& site_;
  Peers peers_;
  bool muted_ = false;
  std::vector<Message> local_;
  absl::btree_map<std::pair<raft::Traffic, std::string>, std::vector<raft::Packet>> remote_;
  Deferred flush_;
};

}  // namespace quorate::cluster
