#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/loop.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}  // namespace boost::asio

namespace quorate::tls {
class ServerContext;
}  // namespace quorate::tls

namespace quorate::server {

class Clients;

// Accepts AMQP connections, and deals them to the loops in turn.
//
// Its methods may be called from any thread. Destroy it after the loops have stopped and the
// clients have gone, and before the io_contexts go.
class Listener {
 public:
  struct Port {
    std::string host;
    uint16_t port = 0;
    // Null for plain AMQP. It outlives the listener.
    const tls::ServerContext* tls = nullptr;
  };

  // Takes the ports, so that one in use is found before anything else starts. `context` is where
  // accepting will run.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(boost::asio::io_context& context,
                                                        const std::vector<Port>& ports);

  virtual ~Listener() = default;

  // Starts accepting. `contexts` has the one that each of the clients' loops runs. Call it once.
  virtual void Start(Clients& clients, std::vector<boost::asio::io_context*> contexts) = 0;

  // Stops accepting, and then shuts down the clients. Call it once, after Start().
  virtual void Shutdown(Task done) = 0;
};

}  // namespace quorate::server
