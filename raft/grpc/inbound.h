#pragma once

#include "raft/grpc/hub.h"

namespace quorate::raft {

// Accepts the streams that peers dial, and gives their packets to the hub's listener, until the
// server shuts down.
void AcceptStreams(Hub& hub);

}  // namespace quorate::raft
