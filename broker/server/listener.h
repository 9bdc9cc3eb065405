#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/loop.h"

namespace boost::asio {
class io_context;
}  // namespace boost::asio

namespace quorate::cluster {
class Gateway;
}  // namespace quorate::cluster

namespace quorate::server {

// Accepts AMQP connections, deals them to the loops in turn, and runs them there.
//
// Its methods may be called from any thread. Destroy it after the loops have stopped, and before
// their io_contexts go.
class Listener {
 public:
  // One loop: the context that a single thread runs, and the gateway that belongs to it.
  struct Worker {
    boost::asio::io_context* context = nullptr;
    cluster::Gateway* gateway = nullptr;
  };

  // Takes the port, so that one in use is found before anything else starts. `context` is where
  // accepting will run. Port 0 lets the system choose.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(boost::asio::io_context& context,
                                                        const std::string& host, uint16_t port);

  virtual ~Listener() = default;

  virtual uint16_t port() const = 0;

  // Becomes each gateway's observer, and starts accepting. Call it once.
  virtual void Start(std::vector<Worker> workers) = 0;

  // Stops accepting, and closes every connection with 320 once its earlier publishes and
  // acknowledgements are applied. Then `done` runs on the accepting context. That needs the
  // cluster to answer or the streams to end, so the caller should have a deadline. Call it once.
  virtual void Shutdown(Task done) = 0;
};

}  // namespace quorate::server
