#pragma once

#include <optional>
#include <string>

#include "broker/catalog/topology/topology.h"
#include "simulation/workload/client.h"

namespace quorate::simulation {

// Declares, binds, unbinds and deletes a queue that nobody else touches, and after each answer
// looks whether every serving node routes accordingly. It also purges and deletes passing queues
// from under the other clients, changes the policy of the lossy one and the limits of
// their tenant, and takes the route away from
// dead letters that are kept.
class AdministeringClient final : public Client {
 public:
  AdministeringClient(Stage& stage, ClientHost& host);

 private:
  enum class State : uint8_t { kAbsent, kDeclared, kBound };

  void Step() override;
  void ChangeTo(State next);
  void Disturb(const QueueSpec& spec);
  void ChangePolicy(const QueueSpec& spec);
  void ChangeLimit();
  void CutDeadLetterRoute(const QueueSpec& spec);
  void CheckEveryNode();

  const std::string name_;
  State state_ = State::kAbsent;
  catalog::RouteScratch scratch_;
};

}  // namespace quorate::simulation
