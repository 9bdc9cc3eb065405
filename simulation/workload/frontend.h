#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "broker/cluster/gateway.h"
#include "broker/cluster/topology_admin.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

class Client;
class Frontend;
class Machine;

// One stream's life, as its clients share it. It outlives them in the ledger.
struct Presence {
  // Whether the cluster could rightly have given up on it, and so passed on what it held.
  bool MayBeEvicted() const;

  // Null once the stream or its process has ended.
  Frontend* frontend = nullptr;
};

// Stands where one loop's AMQP connections would: it holds the clients of one gateway.
class Frontend final : public cluster::GatewayObserver {
 public:
  Frontend(World& world, Machine& machine, cluster::Gateway& gateway);

  Machine& machine() const { return machine_; }
  cluster::Gateway& gateway() const { return gateway_; }
  cluster::TopologyAdmin& admin() { return admin_; }
  std::shared_ptr<const Presence> presence() const { return presence_; }
  const std::vector<std::shared_ptr<Client>>& clients() const { return clients_; }
  bool accepts_clients() const { return !closing_ && gateway_.serving(); }

  void Add(std::shared_ptr<Client> client);
  void Remove(const Client& client);

  // Takes no more clients, and asks those it has to close. `done` runs when they have, or after
  // `patience`.
  void CloseClients(Duration patience, Task done);
  // Drops every client without a word to the cluster.
  void Disconnect();

  void OnStateChanged() override {}
  void OnStreamEnded(std::string_view reason) override;

 private:
  void AwaitNoClients(Duration patience, Task done);

  World& world_;
  Machine& machine_;
  cluster::Gateway& gateway_;
  cluster::TopologyAdmin admin_;
  std::shared_ptr<Presence> presence_;
  std::vector<std::shared_ptr<Client>> clients_;
  bool closing_ = false;
};

}  // namespace quorate::simulation
