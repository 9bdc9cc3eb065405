#pragma once

#include <list>
#include <string>

#include "simulation/fleet.h"
#include "simulation/links/simulated_dialer.h"
#include "simulation/mqtt/device.h"
#include "simulation/scenario.h"
#include "simulation/world/simulated_loop.h"

namespace quorate::simulation {

// Publishes and subscribes in MQTT while the faults strike, in a virtual host of its own. No
// session, acknowledged message or will may be lost, nothing at QoS 2 may be doubled, and the last
// retained message must stay.
class MqttChecks {
 public:
  MqttChecks(World& world, const Scenario& scenario, Fleet& fleet);
  ~MqttChecks() { loop_.Halt(); }

  // Ends the publishing. Empty once all has been received, and the virtual host is deleted.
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
  Readings readings_;
  bool is_over_ = false;
  std::list<Monitor> monitors_;
  std::list<Sensor> sensors_;
  // It subscribes once all has been published.
  std::optional<Monitor> latecomer_;
};

}  // namespace quorate::simulation
