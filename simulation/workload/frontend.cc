#include "simulation/workload/frontend.h"

#include <utility>

#include "simulation/machine.h"
#include "simulation/workload/client.h"

namespace quorate::simulation {

bool Presence::MayBeEvicted() const {
  return frontend == nullptr || !frontend->gateway().serving() || !frontend->machine().is_wanted();
}

Frontend::Frontend(World& world, Machine& machine, cluster::Gateway& gateway)
    : world_(world),
      machine_(machine),
      gateway_(gateway),
      admin_(gateway),
      presence_(std::make_shared<Presence>(Presence{this})) {
  gateway.SetObserver(this);
}

void Frontend::Add(std::shared_ptr<Client> client) {
  clients_.push_back(std::move(client));
  clients_.back()->Start();
}

void Frontend::Remove(const Client& client) {
  std::erase_if(clients_, [&](const auto& each) { return each.get() == &client; });
}

void Frontend::CloseClients(Duration patience, Task done) {
  closing_ = true;
  for (const auto& client : clients_) client->RequestClose();
  AwaitNoClients(patience, std::move(done));
}

void Frontend::AwaitNoClients(Duration patience, Task done) {
  constexpr Duration kPeriod = 20ms;
  gateway_.loop().PostAfter(kPeriod, [=, this, done = std::move(done)]() mutable {
    if (clients_.empty() || patience <= kPeriod) return done();
    AwaitNoClients(patience - kPeriod, std::move(done));
  });
}

void Frontend::Disconnect() {
  presence_->frontend = nullptr;
  for (const auto& client : std::exchange(clients_, {})) client->OnDisconnected();
}

void Frontend::OnStreamEnded(std::string_view reason) {
  LogInfo("stream ended: ", reason);
  if (machine_.spared_since <= world_.now()) {
    world_.Fail("a healthy node disconnected its clients: ", reason);
  }
  world_.Count("streams ended");
  Disconnect();
  presence_ = std::make_shared<Presence>(Presence{this});
}

}  // namespace quorate::simulation
