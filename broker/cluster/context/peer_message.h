#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "proto/cluster.pb.h"

namespace quorate::cluster {

// What one part of a cluster says to another, on the same node or not.
struct PeerMessage {
  proto::Envelope envelope;
  std::vector<SharedBytes> payloads;

  static PeerMessage ForGroup(GroupId group) {
    PeerMessage message;
    message.envelope.set_group(group.value());
    return message;
  }
  static PeerMessage ForLoop(uint32_t loop) {
    PeerMessage message;
    message.envelope.set_loop(loop);
    return message;
  }
  static PeerMessage ForEveryLoop() {
    PeerMessage message;
    message.envelope.set_every_loop(true);
    return message;
  }

  MemberId from() const { return MemberId(envelope.from()); }
};

template <typename Proto>
SenderId SenderOf(const Proto& fields) {
  return {Incarnation(fields.incarnation()), fields.loop()};
}

template <typename Proto>
void SetSender(Proto& fields, SenderId sender) {
  fields.set_incarnation(sender.incarnation.value());
  fields.set_loop(sender.loop);
}

}  // namespace quorate::cluster
