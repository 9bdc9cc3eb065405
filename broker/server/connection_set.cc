#include "broker/server/connection_set.h"

#include <utility>

#include "base/log.h"

namespace quorate::server {

ConnectionSet::ConnectionSet(cluster::Gateway& gateway) : services_(gateway) {
  gateway.SetObserver(this);
}

ConnectionSet::~ConnectionSet() = default;

void ConnectionSet::Accept(std::unique_ptr<Socket> socket, Peer peer) {
  if (shutting_down_) return;
  Client client{.number = ++last_number_, .peer = std::move(peer)};
  Scheduler& scheduler = *this;
  const auto connection =
      std::make_shared<Connection>(services_, scheduler, std::move(client), std::move(socket));
  connections_.emplace(last_number_, connection);
  connection->Start();
  StartTicking();
}

void ConnectionSet::Shutdown(Task done) {
  shutting_down_ = true;
  on_shut_down_ = std::move(done);
  for (const auto& [number, connection] : connections_) connection->Shutdown();
  services_.gateway.loop().Post(Guarded(&ConnectionSet::RunTurns));
}

void ConnectionSet::OnStateChanged() {
  for (const auto& [number, connection] : connections_) connection->RequestTurn();
}

void ConnectionSet::OnStreamEnded(std::string_view reason) {
  if (!connections_.empty()) LogWarning("closing ", size(), " connections: ", reason);
  for (const auto& [number, connection] : connections_) connection->Abort(reason);
}

Task ConnectionSet::Guarded(void (ConnectionSet::*method)()) {
  return [weak = std::weak_ptr(self_), method] {
    if (const auto self = weak.lock()) ((*self)->*method)();
  };
}

void ConnectionSet::Schedule(std::shared_ptr<Connection> connection) {
  if (scheduled_.empty()) services_.gateway.loop().Post(Guarded(&ConnectionSet::RunTurns));
  scheduled_.push_back(std::move(connection));
}

void ConnectionSet::RunTurns() {
  for (const std::shared_ptr<Connection>& connection : std::exchange(scheduled_, {})) {
    connection->TakeTurn();
    if (connection->finished()) connections_.erase(connection->client().number);
  }
  if (connections_.empty() && on_shut_down_) std::exchange(on_shut_down_, nullptr)();
}

void ConnectionSet::StartTicking() {
  if (connections_.empty() || std::exchange(ticking_, true)) return;
  services_.gateway.loop().PostAfter(Connection::kTick, Guarded(&ConnectionSet::Tick));
}

void ConnectionSet::Tick() {
  ticking_ = false;
  for (const auto& [number, connection] : connections_) connection->Tick();
  StartTicking();
}

}  // namespace quorate::server
