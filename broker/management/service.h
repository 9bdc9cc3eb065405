#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "base/loop.h"
#include "broker/management/http/http.h"
#include "broker/management/http/http_server.h"
#include "broker/management/monitoring/identity.h"

namespace quorate::auth {
class Gatekeeper;
}  // namespace quorate::auth

namespace quorate::cluster {
class Node;
}  // namespace quorate::cluster

namespace quorate::amqp091 {
struct Options;
}  // namespace quorate::amqp091

namespace quorate::links {
class Keepers;
}
namespace quorate::session {
class Clients;
}  // namespace quorate::session

namespace quorate::management {

class Sampler;

// For the servers of one node's API, which should share them.
HttpLimits ApiLimits(size_t memory_limit, size_t max_message_size);

// The HTTP API of one node: /livez, /readyz and all under /api/.
//
// Destroy it after the loops, `background` and the HTTP servers have stopped.
class Service {
 public:
  // `background` is a loop that carries no messages, for parsing and writing large documents.
  Service(Identity identity, Loop& background);
  ~Service();

  // Call it once, before the node's loops run. Until they do, the API answers 503.
  void Attach(cluster::Node& node, size_t loops, session::Clients& clients, links::Keepers& links,
              const amqp091::Options& amqp, auth::Gatekeeper& gatekeeper, ResourceSource resources,
              size_t definition_bytes);

  // The node has begun to accept AMQP. Until then it is not ready, and changes wait.
  void OnAccepting() { accepting_ = true; }
  // After Attach().
  const Sampler& sampler() const;

  // Thread-safe, and does not block.
  void Handle(HttpRequest request, Respond respond);

 private:
  struct Parts;

  const Identity identity_;
  Loop& background_;
  std::unique_ptr<Parts> parts_;
  // Set once `parts_` may be used.
  std::atomic<bool> open_ = false;
  std::atomic<bool> accepting_ = false;
};

}  // namespace quorate::management
