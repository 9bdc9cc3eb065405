#pragma once

#include <functional>
#include <vector>

#include "broker/amqp091/connection.h"
#include "broker/net/dialer.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

class ClientHost;

// Whatever is dialed, it reaches some node's front end, by a connection that may break.
class SimulatedDialer final : public net::Dialer {
 public:
  using Hosts = std::function<std::vector<ClientHost*>()>;

  using FrontEnd = void (*)(session::LoopClients& clients, std::unique_ptr<net::Socket> socket);

  SimulatedDialer(World& world, Loop& loop, Hosts hosts, Micros breaks_until,
                  FrontEnd front_end = ServeAmqp)
      : world_(world),
        loop_(loop),
        hosts_(std::move(hosts)),
        breaks_until_(breaks_until),
        front_end_(front_end) {}

  static const amqp091::Options& options();

  void Dial(const net::Destination& destination, Callback done) override;

 private:
  static void ServeAmqp(session::LoopClients& clients, std::unique_ptr<net::Socket> socket);

  World& world_;
  Loop& loop_;
  const Hosts hosts_;
  const Micros breaks_until_;
  const FrontEnd front_end_;
};

}  // namespace quorate::simulation
