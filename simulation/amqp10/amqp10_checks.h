#pragma once

#include <list>
#include <string>

#include "simulation/amqp10/orders.h"
#include "simulation/fleet.h"
#include "simulation/links/simulated_dialer.h"
#include "simulation/scenario.h"
#include "simulation/world/simulated_loop.h"

namespace quorate::simulation {

// Sends and receives in AMQP 1.0 while the faults strike, in a virtual host of its own. Nothing
// that was accepted may be lost or changed, and no credit or window may be exceeded.
class Amqp10Checks {
 public:
  Amqp10Checks(World& world, const Scenario& scenario, Fleet& fleet);
  ~Amqp10Checks() { loop_.Halt(); }

  // Ends the sending. Empty once all has been received, and the virtual host is deleted.
  std::string Conclude();

 private:
  void Advance();
  std::string FindUnfinished();

  World& world_;
  const Scenario& scenario_;
  Fleet& fleet_;
  Clock clock_;
  Usage usage_;
  SimulatedLoop loop_;
  SimulatedDialer dialer_;
  Orders orders_;
  bool is_over_ = false;
  std::list<OrderSender> senders_;
  std::list<OrderReceiver> receivers_;
};

}  // namespace quorate::simulation
