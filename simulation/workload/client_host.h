#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/loop.h"
#include "broker/cluster/client/gateway.h"
#include "broker/session/clients.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

class Client;
class ClientHost;
class Machine;

// One sender's life, as its clients share it. It outlives them in the audit.
struct Presence {
  // Whether the cluster could rightly have given up on it, and so passed on what it held.
  bool MayBeEvicted() const;

  // Null once the sender or its process has ended.
  ClientHost* host = nullptr;
};

// Stands where one loop's listeners would: it gives the session layer its clients, and watches what
// the gateway tells that.
class ClientHost final : public cluster::GatewayObserver {
 public:
  ClientHost(World& world, Machine& machine, session::LoopClients& loop_clients);

  Machine& machine() const { return machine_; }
  session::LoopClients& loop_clients() const { return loop_clients_; }
  cluster::Gateway& gateway() const { return loop_clients_.gateway(); }
  std::shared_ptr<const Presence> presence() const { return presence_; }
  // Those that are connected.
  const std::vector<Client*>& clients() const { return clients_; }
  bool accepts_clients() const {
    return loop_clients_.takes_connections() && loop_clients_.serving();
  }

  // Does nothing unless it accepts clients.
  void Add(std::unique_ptr<Client> client);
  void Remove(const Client& client);
  // Drains the loop, as a clean stop does. `done` runs when its clients have gone, or after
  // `patience`.
  void CloseClients(Duration patience, Task done);
  // Silences every client without a word to the cluster.
  void Disconnect();

  void OnStateChanged() override { loop_clients_.OnStateChanged(); }
  void OnSenderEnded(std::string_view reason) override;

 private:
  World& world_;
  Machine& machine_;
  session::LoopClients& loop_clients_;
  std::shared_ptr<Presence> presence_;
  std::vector<Client*> clients_;
};

}  // namespace quorate::simulation
