#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "base/time.h"
#include "broker/net/socket.h"
#include "broker/net/tls/credentials.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}  // namespace boost::asio

namespace quorate::net {

struct ClientTls {
  tls::Files files;
  bool verifies = true;
  // What the server's certificate must name, if not the host.
  std::string server_name;
};

struct Destination {
  Endpoint endpoint;
  std::optional<ClientTls> tls;
  Duration timeout = std::chrono::seconds(10);
};

struct Dialed {
  std::unique_ptr<Socket> socket;
  bool loopback = false;
};

// Opens sockets to other machines, for one loop. Use it only from there.
class Dialer {
 public:
  using Callback = absl::AnyInvocable<void(absl::StatusOr<Dialed>)>;

  virtual ~Dialer() = default;

  // `done` runs once, and not inside the call. The socket has finished its TLS handshake.
  virtual void Dial(const Destination& destination, Callback done) = 0;
};

// It counts its sockets in `sockets`, and opens none past MaxSockets(). Destroy it after the loop
// has stopped.
std::unique_ptr<Dialer> NewTcpDialer(boost::asio::io_context& context,
                                     std::atomic<size_t>& sockets);

}  // namespace quorate::net
