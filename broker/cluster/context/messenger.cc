#include "broker/cluster/context/messenger.h"

namespace quorate::cluster {
namespace {

constexpr uint32_t kMostDataTracks = 8;

}  // namespace

Messenger::Messenger(const NodeContext& node, Loop& loop, uint32_t loop_index)
    : node_(node), data_track_(loop_index % kMostDataTracks), flush_(loop, [this] { Flush(); }) {}

void Messenger::Send(MemberId to, PeerMessage message, raft::Traffic traffic) {
  Address(message, to);
  if (to == node_.self) {
    local_.push_back(std::move(message));
    flush_.Schedule();
    return;
  }
  const auto found = peers_.find(to);
  if (found == peers_.end()) return;
  const PeerState& peer = found->second;
  if (!peer.relay.empty()) {
    message.envelope.set_path(static_cast<proto::Envelope::Path>(proto::Envelope::RELAY_CONTROL +
                                                                 static_cast<int>(traffic)));
  }
  Enqueue(peer.relay.empty() ? peer.address : peer.relay, traffic, std::move(message));
}

void Messenger::Broadcast(const PeerMessage& message) {
  Send(node_.self, message);
  for (const auto& [member, peer] : peers_) Send(member, message);
}

void Messenger::SendToAddress(const std::string& address, MemberId to, PeerMessage message) {
  Address(message, to);
  Enqueue(address, raft::Traffic::kControl, std::move(message));
}

void Messenger::Relay(PeerMessage message) {
  const proto::Envelope::Path path = message.envelope.path();
  const auto peer = peers_.find(MemberId(message.envelope.to()));
  if (path < proto::Envelope::RELAY_CONTROL || path > proto::Envelope::RELAY_SNAPSHOT ||
      peer == peers_.end()) {
    return;
  }
  message.envelope.set_path(proto::Envelope::RELAYED);
  Enqueue(peer->second.address, static_cast<raft::Traffic>(path - proto::Envelope::RELAY_CONTROL),
          std::move(message));
}

void Messenger::Address(PeerMessage& message, MemberId to) const {
  message.envelope.set_cluster(node_.cluster);
  message.envelope.set_from(node_.self.value());
  message.envelope.set_to(to.value());
  message.envelope.set_start(node_.history.start_id());
  message.envelope.set_synced_writes(node_.history.synced_writes());
}

void Messenger::Enqueue(const std::string& address, raft::Traffic traffic, PeerMessage message) {
  if (muted_ || node_.is_condemned || address.empty()) return;
  // A node that waited for the catalog behind a large message would lose its lease.
  if (traffic == raft::Traffic::kData && message.envelope.has_group() &&
      GroupId(message.envelope.group()) == kCatalogGroup) {
    traffic = raft::Traffic::kCatalog;
  }
  const raft::Track track{traffic, traffic == raft::Traffic::kData ? data_track_ : 0};
  remote_[{track, address}].push_back(
      {SharedBytes(message.envelope.SerializeAsString()), std::move(message.payloads)});
  flush_.Schedule();
}

void Messenger::Flush() {
  raft::Network* network = node_.network;
  for (auto& [link, packets] : std::exchange(remote_, {})) {
    if (network != nullptr) network->Send(link.second, link.first, std::move(packets));
  }
  if (!local_.empty()) node_.Deliver(std::exchange(local_, {}));
}

}  // namespace quorate::cluster
