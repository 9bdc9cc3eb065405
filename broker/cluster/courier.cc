#include "broker/cluster/courier.h"

namespace quorate::cluster {

Courier::Courier(const Site& site, Loop& loop) : site_(site), flush_(loop, [this] { Flush(); }) {}

void Courier::Send(MemberId to, Message message, raft::Traffic traffic) {
  Address(message, to);
  if (to == site_.self) {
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

void Courier::Broadcast(const Message& message) {
  Send(site_.self, message);
  for (const auto& [member, peer] : peers_) Send(member, message);
}

void Courier::SendToAddress(const std::string& address, MemberId to, Message message) {
  Address(message, to);
  Enqueue(address, raft::Traffic::kControl, std::move(message));
}

void Courier::Relay(Message message) {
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

void Courier::Address(Message& message, MemberId to) const {
  message.envelope.set_cluster(site_.cluster);
  message.envelope.set_from(site_.self.value());
  message.envelope.set_to(to.value());
  message.envelope.set_start(site_.history.start_id());
  message.envelope.set_synced_writes(site_.history.synced_writes());
}

void Courier::Enqueue(const std::string& address, raft::Traffic traffic, Message message) {
  if (muted_ || site_.is_condemned || address.empty()) return;
  // A node that waited for the catalog behind a large message would lose its lease.
  if (traffic == raft::Traffic::kData && message.envelope.has_group() &&
      GroupId(message.envelope.group()) == kCatalogGroup) {
    traffic = raft::Traffic::kCatalog;
  }
  remote_[{traffic, address}].push_back(
      {SharedBytes(message.envelope.SerializeAsString()), std::move(message.payloads)});
  flush_.Schedule();
}

void Courier::Flush() {
  raft::Network* network = site_.network;
  for (auto& [link, packets] : std::exchange(remote_, {})) {
    if (network != nullptr) network->Send(link.second, link.first, std::move(packets));
  }
  if (!local_.empty()) site_.Deliver(std::exchange(local_, {}));
}

}  // namespace quorate::cluster
