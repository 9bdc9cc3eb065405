#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "broker/links/client/client.h"
#include "simulation/links/simulated_dialer.h"

namespace quorate::simulation {

// An application on a machine of its own, which publishes to one queue or consumes from it over
// AMQP 0-9-1, and connects again when it must.
class Tap final : private links::ChannelObserver {
 public:
  struct Plan {
    std::string vhost;
    std::string queue;
    // One that has this consumes.
    std::function<void(const links::Cargo&)> on_delivery;
    std::function<void(const std::string& body)> on_confirm;
  };

  Tap(Loop& loop, net::Dialer& dialer, Plan plan)
      : loop_(loop), dialer_(dialer), plan_(std::move(plan)) {}

  const std::string& vhost() const { return plan_.vhost; }
  // Call it often, from the loop.
  void Advance();
  // Does nothing unless it is connected.
  void Publish(std::string body);

 private:
  void OnCargo(links::Cargo cargo) override;
  void OnConfirmed(uint64_t tag, bool multiple, bool refused) override;
  void OnClosed(const links::Answer& /*reason*/) override { channel_ = 0; }

  Loop& loop_;
  net::Dialer& dialer_;
  const Plan plan_;
  links::CargoBudget budget_{SIZE_MAX, SIZE_MAX};
  std::unique_ptr<links::Client> client_;
  bool is_dialing_ = false;
  uint16_t channel_ = 0;
  uint64_t last_tag_ = 0;
  std::map<uint64_t, std::string> unconfirmed_;
  Lifetime lifetime_;
};

}  // namespace quorate::simulation
