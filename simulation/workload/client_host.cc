#include "simulation/workload/client_host.h"

#include <utility>

#include "simulation/machine.h"
#include "simulation/workload/client.h"

namespace quorate::simulation {

bool Presence::MayBeEvicted() const {
  return host == nullptr || !host->gateway().serving() || !host->machine().is_wanted();
}

ClientHost::ClientHost(World& world, Machine& machine, session::LoopClients& loop_clients)
    : world_(world),
      machine_(machine),
      loop_clients_(loop_clients),
      presence_(std::make_shared<Presence>(Presence{this})) {
  gateway().SetObserver(this);
}

void ClientHost::Add(std::unique_ptr<Client> client) {
  if (!accepts_clients()) return;
  clients_.push_back(client.get());
  loop_clients_.AddConnection(std::move(client));
  clients_.back()->Start();
}

void ClientHost::Remove(const Client& client) { std::erase(clients_, &client); }

void ClientHost::CloseClients(Duration patience, Task done) {
  const auto first = [once = std::make_shared<Task>(std::move(done))] {
    if (*once) std::exchange(*once, nullptr)();
  };
  loop_clients_.Shutdown(first);
  loop_clients_.loop().PostAfter(patience, first);
}

void ClientHost::Disconnect() {
  presence_->host = nullptr;
  for (Client* client : std::exchange(clients_, {})) client->Disconnect();
}

void ClientHost::OnSenderEnded(std::string_view reason) {
  LogInfo("sender ended: ", reason);
  if (machine_.spared_since <= world_.now()) {
    world_.Fail("a healthy node disconnected its clients: ", reason);
  }
  world_.Count("senders ended");
  Disconnect();
  loop_clients_.OnSenderEnded(reason);
  presence_ = std::make_shared<Presence>(Presence{this});
}

}  // namespace quorate::simulation
