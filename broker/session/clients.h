#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/any_invocable.h"
#include "base/lifetime.h"
#include "base/loop.h"
#include "broker/catalog/topology/topology.h"
#include "broker/session/limits.h"
#include "broker/session/memory_account.h"
#include "broker/session/publication.h"
#include "broker/session/statistics.h"
#include "proto/clients.pb.h"

namespace quorate::cluster {
class Gateway;
class Node;
class TopologyAdmin;
}  // namespace quorate::cluster

namespace quorate::session {

class Census;
class Connection;
class Herald;
class Journal;
class LoopClients;
class Registries;
class StreamFeeds;
class StreamUnpacker;
class Tenants;
class TenantSurvey;

// Whatever a loop serves: a connection, or a single request of the HTTP API.
//
// A client acts in turns. Events only leave notes and ask for a turn, so no callback destroys
// anything or handles input, and all that one round of the loop produces leaves in one write.
class Client {
 public:
  enum class Next : uint8_t { kWait, kAnotherTurn, kDestroy };

  explicit Client(LoopClients& clients);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  virtual ~Client() = default;

  LoopClients& clients() const { return clients_; }
  // No other client of the loop has had it.
  uint64_t number() const { return number_; }

  // Has TakeTurn() called once the loop's current work is done. Within a turn it does nothing.
  void RequestTurn() {
    if (!has_turn_) ScheduleTurn();
  }
  virtual Next TakeTurn() = 0;
  // The cluster has given up on this node, and has forgotten all that its clients held. No pending
  // callback will run. From here on the client must ask nothing of its session.
  virtual void Abort(std::string_view reason) = 0;

 private:
  friend class LoopClients;

  void ScheduleTurn();

  LoopClients& clients_;
  const uint64_t number_;
  bool has_turn_ = false;
};

// The clients of one loop, and what they share. Use it only from that loop.
class LoopClients {
 public:
  // Timeouts are counted in ticks, so that a stalled process blames no client.
  static constexpr Duration kTick{500};

  // Becomes the gateway's observer.
  LoopClients(cluster::Gateway& gateway, Census& census, Tenants& tenants, MemoryBudget& memory,
              const Options& options);
  // Closes the sockets and tells the gateway nothing, so that must have stopped or be going too.
  ~LoopClients();

  // --- For front ends.

  // Thread-safe.
  Loop& loop() const { return loop_; }
  const Options& options() const { return options_; }
  const catalog::Topology& topology() const { return topology_; }
  // Whether the topology is current. While it is not, no request may be handled.
  bool serving() const;
  // Why publishers are blocked; empty if they are not.
  std::string_view alarm() const;
  // Hard to guess, and printable.
  std::string RandomName() const;
  // The names of the nodes that have the shard, its leader first.
  std::vector<std::string> NodesOf(GroupId shard) const;

  // False once Shutdown() has been called, and while it is drained.
  bool takes_connections() const { return !shutting_down_ && !is_drained_; }
  void AddConnection(std::unique_ptr<Connection> connection);
  // For a client that is neither listed nor waited for.
  void AddRequest(std::unique_ptr<Client> request);

  // --- For the node.

  size_t connection_count() const { return connections_.size(); }
  void DescribeConnections(const proto::ClientsQuery& query, proto::ClientsReport& report);
  // Returns how many it has begun to close.
  size_t Close(const proto::ConnectionFilter& filter, std::string_view reason);
  // Closes every connection, and takes none until it is called with false.
  void SetDrained(bool is_drained);
  // Closes every connection once its earlier publishes and acknowledgements are applied. `done`
  // runs when all have gone.
  void Shutdown(Task done);
  // As cluster::GatewayObserver.
  void OnStateChanged();
  void OnSenderEnded(std::string_view reason);

  // Whether a client has lately found that queue empty, in a virtual host that is bridged.
  bool WasPolled(QueueRef queue) const { return polled_.contains(queue); }

  // --- For the rest of the session layer.

  cluster::Gateway& gateway() const { return gateway_; }
  cluster::TopologyAdmin& admin() const { return *admin_; }
  Census& census() const { return census_; }
  Tenants& tenants() const { return tenants_; }
  MemoryBudget& memory() const { return memory_; }
  PublicationRouter& router() { return router_; }
  Tallies& tallies() { return tallies_; }
  Herald& herald() const { return *herald_; }
  Journal& journal() const { return *journal_; }
  Registries& registries() const { return *registries_; }
  StreamFeeds& stream_feeds() const { return *stream_feeds_; }
  StreamUnpacker& stream_unpacker() const { return *stream_unpacker_; }
  void NotePolled(QueueRef queue) { polled_[queue] = ticks_; }
  // Rises with each tick, while there are connections.
  uint64_t ticks() const { return ticks_; }

 private:
  friend class Client;
  class Receiver;

  void PostTurns();
  void RunTurns();
  void StartTicking();
  void Tick();

  cluster::Gateway& gateway_;
  Loop& loop_;
  const catalog::Topology& topology_;
  Census& census_;
  Tenants& tenants_;
  MemoryBudget& memory_;
  const Options& options_;
  const std::unique_ptr<Receiver> receiver_;
  const std::unique_ptr<cluster::TopologyAdmin> admin_;
  const std::unique_ptr<Herald> herald_;
  const std::unique_ptr<Journal> journal_;
  const std::unique_ptr<Registries> registries_;
  const std::unique_ptr<StreamFeeds> stream_feeds_;
  const std::unique_ptr<StreamUnpacker> stream_unpacker_;
  PublicationRouter router_;
  Tallies tallies_;
  uint64_t ticks_ = 0;

  uint64_t last_number_ = 0;
  // With the tick of the last time.
  absl::btree_map<QueueRef, uint64_t> polled_;
  absl::btree_map<uint64_t, std::unique_ptr<Connection>> connections_;
  absl::btree_map<uint64_t, std::unique_ptr<Client>> requests_;
  // A client goes only in its own turn, so none of these can.
  std::vector<Client*> scheduled_;
  bool ticking_ = false;
  bool shutting_down_ = false;
  bool is_drained_ = false;
  Task on_shut_down_;
  Lifetime lifetime_;
};

// The clients of one node, in every protocol and on all its loops.
//
// Make it before the loops run, and destroy it after they have stopped. Methods are thread-safe,
// and a callback runs on any of the loops.
class Clients {
 public:
  // Becomes the observer of each of the node's gateways.
  Clients(cluster::Node& node, size_t loops, Options options);
  ~Clients();

  // Only connections that have been opened and have not begun to close are listed or closed.
  void Report(proto::ClientsQuery query, absl::AnyInvocable<void(proto::ClientsReport)> done);
  // Starts to close them, and tells how many there were.
  void Close(proto::ConnectionFilter filter, std::string reason,
             absl::AnyInvocable<void(size_t)> done);
  // Closes every connection once its earlier publishes and acknowledgements are applied, and takes
  // no more. That needs the cluster to answer or to give up on this node, so the caller should have
  // a deadline. Call it once.
  void Shutdown(Task done);

  void SetDrained(bool is_drained, Task done);
  bool is_drained() const { return is_drained_; }

  MemoryBudget& memory() { return memory_; }
  // Use it only from that loop.
  LoopClients& on_loop(size_t loop) { return *loops_[loop]; }

 private:
  const Options options_;
  const std::unique_ptr<Census> census_;
  const std::unique_ptr<Tenants> tenants_;
  const std::unique_ptr<TenantSurvey> tenant_survey_;
  MemoryBudget memory_;
  std::vector<std::unique_ptr<LoopClients>> loops_;
  std::atomic<bool> is_drained_ = false;
};

}  // namespace quorate::session
