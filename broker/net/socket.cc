#include "broker/net/socket.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/log.h"

namespace quorate::net {

size_t MaxSockets() {
  constexpr size_t kLeastReserve = 512;
  rlimit limit{};
  CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  const size_t descriptors = limit.rlim_cur;
  return descriptors - std::min(descriptors / 2, std::max(descriptors / 8, kLeastReserve));
}

}  // namespace quorate::net
