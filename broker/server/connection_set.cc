#include "broker/server/connection_set.h"

#include <utility>

#include "base/log.h"

namespace quorate::server {
namespace {

bool Selects(const proto::ConnectionFilter& filter, const Connection& connection) {
  const Client& client = connection.client();
  return connection.open() && (!filter.has_name() || filter.name() == client.name) &&
         (!filter.has_user() || filter.user() == client.user) &&
         (!filter.has_vhost() || filter.vhost() == client.vhost);
}

}  // namespace

ConnectionSet::ConnectionSet(cluster::Gateway& gateway, auth::Authenticator& authenticator,
                             Census& census, const Options& options)
    : services_{gateway, authenticator, census, options} {
  gateway.SetObserver(this);
}

ConnectionSet::~ConnectionSet() = default;

void ConnectionSet::Accept(std::unique_ptr<Socket> socket, Link link) {
  if (shutting_down_) return;
  Client client{.number = ++last_number_, .link = std::move(link)};
  client.name = Text(client.link.peer.ToText(), " -> ", client.link.local.ToText());
  client.connected_at = loop().WallNow();
  Scheduler& scheduler = *this;
  const auto connection =
      std::make_shared<Connection>(services_, scheduler, std::move(client), std::move(socket));
  connections_.emplace(last_number_, connection);
  connection->Start();
  StartTicking();
}

Tallies& ConnectionSet::tallies() {
  services_.tallies.RetireDeleted(services_.gateway.topology());
  return services_.tallies;
}

void ConnectionSet::DescribeConnections(const proto::ClientsQuery& query,
                                        proto::ClientsReport& report) {
  if (query.detail() == proto::ClientsQuery::TOTALS) return;
  const QueueRef queue{GroupId(query.queue_shard()), QueueId(query.queue_id())};
  for (const auto& [number, connection] : connections_) {
    if (!Selects(query.filter(), *connection)) continue;
    if (queue.id && !connection->ConsumesFrom(queue)) continue;
    connection->Describe(*report.add_connections(),
                         query.detail() == proto::ClientsQuery::CHANNELS);
  }
}

size_t ConnectionSet::Close(const proto::ConnectionFilter& filter, std::string_view reason) {
  size_t count = 0;
  for (const auto& [number, connection] : connections_) {
    if (!Selects(filter, *connection)) continue;
    connection->Expel(reason);
    ++count;
  }
  return count;
}

void ConnectionSet::Shutdown(Task done) {
  shutting_down_ = true;
  on_shut_down_ = std::move(done);
  for (const auto& [number, connection] : connections_) connection->Shutdown();
  PostTurns();
}

void ConnectionSet::OnStateChanged() {
  for (const auto& [number, connection] : connections_) connection->RequestTurn();
}

void ConnectionSet::OnStreamEnded(std::string_view reason) {
  if (!connections_.empty()) LogWarning("closing ", size(), " connections: ", reason);
  for (const auto& [number, connection] : connections_) connection->Abort(reason);
}

void ConnectionSet::PostTurns() {
  loop().Post(lifetime_.Guard([this] { RunTurns(); }));
}

void ConnectionSet::Schedule(std::shared_ptr<Connection> connection) {
  if (scheduled_.empty()) PostTurns();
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
  loop().PostAfter(Connection::kTick, lifetime_.Guard([this] { Tick(); }));
}

void ConnectionSet::Tick() {
  ticking_ = false;
  ++services_.ticks;
  services_.tallies.RetireDeleted(services_.gateway.topology());
  for (const auto& [number, connection] : connections_) connection->Tick();
  StartTicking();
}

}  // namespace quorate::server
