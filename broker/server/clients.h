#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "base/loop.h"
#include "broker/server/options.h"
#include "proto/clients.pb.h"

namespace quorate::auth {
class Authenticator;
}  // namespace quorate::auth

namespace quorate::cluster {
class Node;
}  // namespace quorate::cluster

namespace quorate::server {

class Census;
class ConnectionSet;

// The AMQP clients of one node, on all its loops.
//
// Make it before the loops run, and destroy it after they have stopped. Methods are thread-safe,
// and a callback runs on any of the loops.
class Clients {
 public:
  // Becomes the observer of each of the node's gateways.
  Clients(cluster::Node& node, size_t loops, auth::Authenticator& authenticator, Options options);
  ~Clients();

  // Only connections that have been opened and have not begun to close are listed or closed.
  void Report(proto::ClientsQuery query, absl::AnyInvocable<void(proto::ClientsReport)> done);
  // Starts to close them with 320 and "CONNECTION_FORCED - <reason>". Tells how many there were.
  void Close(proto::ConnectionFilter filter, std::string reason,
             absl::AnyInvocable<void(size_t)> done);

  // Closes every connection with 320 once its earlier publishes and acknowledgements are applied,
  // and takes no more. That needs the cluster to answer or the streams to end, so the caller should
  // have a deadline. Call it once.
  void Shutdown(Task done);

  // Use it only from that loop.
  ConnectionSet& on_loop(size_t loop) { return *sets_[loop]; }

 private:
  const Options options_;
  const std::unique_ptr<Census> census_;
  std::vector<std::unique_ptr<ConnectionSet>> sets_;
};

}  // namespace quorate::server
