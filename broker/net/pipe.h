#pragma once

#include <memory>
#include <utility>

#include "base/loop.h"
#include "broker/net/socket.h"

namespace quorate::net {

// Two sockets that are joined in memory, one for each loop. Both loops must run on one thread.
std::pair<std::unique_ptr<Socket>, std::unique_ptr<Socket>> NewPipe(Loop& first, Loop& second);

}  // namespace quorate::net
