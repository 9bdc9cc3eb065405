#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/loop.h"
#include "broker/net/socket.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}  // namespace boost::asio

namespace quorate::tls {
class ServerContext;
}  // namespace quorate::tls

namespace quorate::net {

// Makes a connection of some protocol for a socket that has been accepted. It runs on that loop.
using ConnectionFactory = std::function<void(size_t loop, std::unique_ptr<Socket>, Link)>;

// Accepts clients' sockets, and deals them to the loops in turn.
//
// Its methods may be called from any thread. Destroy it after the loops have stopped and the
// sockets have gone, and before the io_contexts go.
class Listener {
 public:
  struct Port {
    // For the log.
    std::string protocol;
    std::string host;
    uint16_t port = 0;
    ConnectionFactory factory;
    // Null for clear text. It outlives the listener.
    const tls::ServerContext* tls = nullptr;
  };

  // Takes the ports, so that one in use is found before anything else starts. `context` is where
  // accepting will run.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(boost::asio::io_context& context,
                                                        const std::vector<Port>& ports);
  virtual ~Listener() = default;

  // Starts accepting. `contexts` has the one that each loop runs. Call it once.
  virtual void Start(std::vector<boost::asio::io_context*> contexts) = 0;
  // Stops accepting. A socket that is on its way to a loop still reaches its factory.
  virtual void Close(Task done) = 0;

  // How many are open, which MaxSockets() bounds.
  virtual std::atomic<size_t>& sockets() = 0;
};

}  // namespace quorate::net
