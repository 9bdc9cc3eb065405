#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "broker/catalog/model/entities.h"
#include "broker/session/clients.h"
#include "broker/session/principal.h"
#include "broker/session/tenants.h"

namespace quorate::session {

// Holds one session's publishes to the limits of its virtual host and its user: on the bytes that
// they store, and on their rate. Without such limits it costs next to nothing.
class PublishGate {
 public:
  PublishGate(LoopClients& clients, const Rights& rights) : clients_(clients), rights_(rights) {}

  // Names the alarm or the limit that blocks publishing until something changes. Empty if none.
  std::string WhyBlocked();

  // Call it for each message that is not blocked, until it returns zero. Otherwise the message is
  // to wait that long, and keeps its place in line.
  Duration Admit(uint64_t messages = 1);
  // For a client that cannot wait. Names the limit unless the message may go now.
  std::string AdmitAtOnce();

  // Whether its messages go to RabbitMQ, to be routed there.
  bool IsDiverted() {
    FindTenants();
    return is_diverted_;
  }
  // Whether the session is that of its virtual host's bridge, which is never diverted or held.
  bool is_bridge() const { return rights_.principal().is_bridge(); }

  // Messages of that size are on their way to queues.
  void CountStored(uint64_t bytes);

 private:
  struct Tenant {
    // "vhost 'orders'"
    std::string name;
    catalog::Limits limits;
    std::shared_ptr<TenantAccount> account;
  };

  // Those of the two that have such limits.
  const std::vector<Tenant>& FindTenants() {
    if (revision_ != clients_.topology().access_revision()) ReadLimits();
    return tenants_;
  }
  void ReadLimits();

  LoopClients& clients_;
  const Rights& rights_;
  uint64_t revision_ = 0;
  std::vector<Tenant> tenants_;
  bool is_diverted_ = false;
  bool is_held_ = false;
  // When the message that has been booked may go.
  std::optional<Instant> booked_for_;
};

}  // namespace quorate::session
