#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/lifetime.h"
#include "base/loop.h"
#include "broker/cluster/gateway.h"
#include "broker/server/channel_host.h"
#include "broker/server/connection.h"
#include "broker/server/socket.h"

namespace quorate::server {

// The connections of one loop. Use it only from that loop.
class ConnectionSet final : public cluster::GatewayObserver, private Connection::Scheduler {
 public:
  // Becomes the gateway's observer.
  ConnectionSet(cluster::Gateway& gateway, auth::Authenticator& authenticator, Census& census,
                const Options& options);
  // Closes the sockets and tells the gateway nothing, so that must have stopped or be going too.
  ~ConnectionSet() override;

  void Accept(std::unique_ptr<Socket> socket, Link link);

  // Thread-safe.
  Loop& loop() { return services_.gateway.loop(); }
  Tallies& tallies();
  void DescribeConnections(const proto::ClientsQuery& query, proto::ClientsReport& report);
  // Returns how many it has begun to close.
  size_t Close(const proto::ConnectionFilter& filter, std::string_view reason);

  // Closes every connection with 320, once its earlier publishes and acknowledgements are applied,
  // and accepts no more. `done` runs when all have gone.
  void Shutdown(Task done);

  size_t size() const { return connections_.size(); }

  void OnStateChanged() override;
  void OnStreamEnded(std::string_view reason) override;

 private:
  void Schedule(std::shared_ptr<Connection> connection) override;
  void PostTurns();
  void RunTurns();
  void StartTicking();
  void Tick();

  Services services_;
  uint64_t last_number_ = 0;
  absl::btree_map<uint64_t, std::shared_ptr<Connection>> connections_;
  std::vector<std::shared_ptr<Connection>> scheduled_;
  bool ticking_ = false;
  bool shutting_down_ = false;
  Task on_shut_down_;
  Lifetime lifetime_;
};

}  // namespace quorate::server
