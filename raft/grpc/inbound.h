#pragma once

#include "raft/grpc/hub.h"

namespace quorate::raft {

// Accepts the streams that peers dial, and gives their packets to the hub's listener, until the
// server shuts down.
void AcceptStreams(Hub& hub);

// Tells the dialler of each accepted stream that this node is alive. Only for the network's thread.
void SendBeats(Hub& hub);

}  // namespace quorate::raft
