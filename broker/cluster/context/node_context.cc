#include "broker/cluster/context/node_context.h"

#include <algorithm>
#include <utility>

namespace quorate::cluster {

proto::Profile NodeContext::Profile() const {
  proto::Profile profile;
  profile.set_id(self.value());
  profile.set_name(options.name);
  profile.set_address(options.address);
  profile.set_zone(options.zone);
  profile.set_supported_version(options.supported_version);
  profile.set_sole_peer(std::ranges::all_of(
      options.peers, [&](const Peer& peer) { return peer.name == options.name; }));
  return profile;
}

uint32_t NodeContext::LoopOf(GroupId group) const {
  if (group == kCatalogGroup) return 0;
  return IsLocalShard(group) ? OwnerOf(group).loop : group.value() % loops.size();
}

WallTime NodeContext::WallNow() const {
  return WallTime(loops.front()->Now().time_since_epoch() + wall_offset.load());
}

void NodeContext::Deliver(std::vector<PeerMessage> messages) const {
  std::vector<std::vector<PeerMessage>> by_loop(loops.size());
  for (PeerMessage& message : messages) {
    const proto::Envelope& envelope = message.envelope;
    uint32_t loop = 0;
    // What is for another member goes to the first loop, which relays it.
    if (envelope.to() == self.value()) {
      if (envelope.has_group()) loop = LoopOf(GroupId(envelope.group()));
      if (envelope.has_loop()) loop = envelope.loop();
      for (size_t i = 1; envelope.every_loop() && i < loops.size(); ++i) {
        by_loop[i].push_back(message);
      }
    }
    if (loop < loops.size()) by_loop[loop].push_back(std::move(message));
  }
  for (uint32_t loop = 0; loop < loops.size(); ++loop) {
    if (by_loop[loop].empty()) continue;
    loops[loop]->Post([this, loop, batch = std::move(by_loop[loop])]() mutable {
      for (PeerMessage& message : batch) handle(loop, message);
    });
  }
}

}  // namespace quorate::cluster
