#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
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
  explicit ConnectionSet(cluster::Gateway& gateway);
  // Closes the sockets and tells the gateway nothing, so that must have stopped or be going too.
  ~ConnectionSet() override;

  void Accept(std::unique_ptr<Socket> socket, Peer peer);

  // Closes every connection with 320, once its earlier publishes and acknowledgements are applied,
  // and accepts no more. `done` runs when all have gone.
  void Shutdown(Task done);

  size_t size() const { return connections_.size(); }

  void OnStateChanged() override;
  void OnStreamEnded(std::string_view reason) override;

 private:
  void Schedule(std::shared_ptr<Connection> connection) override;
  // A task that calls `method`, unless the set has gone by then.
  Task Guarded(void (ConnectionSet::*method)());
  void RunTurns();
  void StartTicking();
  void Tick();

  Services services_;
  const std::shared_ptr<ConnectionSet*> self_ = std::make_shared<ConnectionSet*>(this);
  uint64_t last_number_ = 0;
  absl::btree_map<uint64_t, std::shared_ptr<Connection>> connections_;
  std::vector<std::shared_ptr<Connection>> scheduled_;
  bool ticking_ = false;
  bool shutting_down_ = false;
  Task on_shut_down_;
};

}  // namespace quorate::server
