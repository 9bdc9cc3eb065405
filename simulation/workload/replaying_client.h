#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "simulation/workload/client.h"

namespace quorate::simulation {

// Publishes to a queue of its own, in which messages soon die, and replays them from the queue that
// they are parked in. Where that may repeat messages, it also deletes its own queue under the
// replay, if that is empty, and declares it again. All must end up parked.
class ReplayingClient final : public Client, public cluster::Publisher {
 public:
  ReplayingClient(Stage& stage, Frontend& frontend, const QueueSpec& parked);

  void OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused) override;

 private:
  void Step() override;
  bool AwaitsConfirms() const override { return !unconfirmed_.empty(); }

  void DeclareOrigin();
  void DeleteOrigin();
  void Publish(QueueRef origin, QueueRef parked);
  void Replay(QueueRef parked);

  const QueueSpec& parked_;
  const std::string origin_;
  bool declared_ = false;
  uint64_t last_tag_ = 0;
  std::map<uint64_t, MessageId> unconfirmed_;
};

}  // namespace quorate::simulation
