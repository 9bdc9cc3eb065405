#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "broker/cluster/client/topology_admin.h"
#include "simulation/workload/client.h"

namespace quorate::simulation {

// Fills a virtual host of its own with more queues and bindings than one task may touch, and then
// asks for what touches them all: a policy, a publish, and deleting an exchange and the virtual
// host. If it is cut off, the next one goes on from where it was.
class CrowdingClient final : public Client {
 public:
  CrowdingClient(Stage& stage, ClientHost& host);

 private:
  using Callback = cluster::TopologyAdmin::Callback;

  void Step() override;
  // Takes the next few of `count` at once.
  void Make(size_t count, absl::FunctionRef<void(size_t number, Callback)> make);
  void Change(const proto::TopologyCommand& command, absl::AnyInvocable<void()> check);
  void SetPolicy(uint64_t limit);
  void CheckPolicy(uint64_t limit);
  void PublishToAll();
  void Advance();

  Stage::Crowd& crowd_;
};

}  // namespace quorate::simulation
