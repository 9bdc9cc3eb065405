#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "raft/network.h"

namespace quorate::raft {

struct GrpcNetworkOptions {
  // HOST:PORT. Port 0 picks a free one.
  std::string listen_address;
  std::string secret;
  // A stream is accepted if the two ends' ranges of versions overlap.
  uint32_t oldest_protocol = 1;
  uint32_t newest_protocol = 1;
};

// The network between real nodes: a gRPC stream for each address and kind of traffic, each on its
// own connection, all served by one thread.
class GrpcNetwork : public Network {
 public:
  // Binds the port, or says why it cannot. Packets may be sent at once, but nothing is received or
  // reported before Start().
  static absl::StatusOr<std::unique_ptr<GrpcNetwork>> Listen(const GrpcNetworkOptions& options);

  // Call it once. `listener` must stay alive until Stop() returns.
  virtual void Start(NetworkListener& listener) = 0;

  // Gives waiting packets a moment to leave, then closes every stream and the port. Afterwards the
  // listener is not called and Send() does nothing. The destructor calls it too.
  virtual void Stop() = 0;

  virtual uint16_t port() const = 0;
};

}  // namespace quorate::raft
