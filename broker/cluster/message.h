#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "proto/cluster.pb.h"

namespace quorate::cluster {

// What one part of a cluster says to another, on the same node or not.
struct Message {
  proto::Envelope envelope;
  std::vector<SharedBytes> payloads;

  static Message ForGroup(GroupId group) {
    Message message;
    message.envelope.set_group(group.value());
    return message;
  }
  static Message ForLoop(uint32_t loop) {
    Message message;
    message.envelope.set_loop(loop);
    return message;
  }
  static Message ForEveryLoop() {
    Message message;
    message.envelope.set_every_loop(true);
    return message;
  }

  MemberId from() const { return MemberId(envelope.from()); }
};

template <typename Proto>
StreamId StreamOf(const Proto& sender) {
  return {Incarnation(sender.incarnation()), sender.loop()};
}

template <typename Proto>
void SetStream(Proto& sender, StreamId stream) {
  sender.set_incarnation(stream.incarnation.value());
  sender.set_loop(stream.loop);
}

}  // namespace quorate::cluster
