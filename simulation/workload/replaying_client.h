#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>

#include "simulation/workload/client.h"

namespace quorate::simulation {

// Publishes to a queue of its own, in which messages soon die, and replays them from the queue that
// they are parked in. Where that may repeat messages, it also deletes its own queue under the
// replay, if that is empty, and declares it again. All must end up parked.
class ReplayingClient final : public Client {
 public:
  ReplayingClient(Stage& stage, ClientHost& host, const QueueSpec& parked);

 private:
  void Step() override;
  void OnConfirmed(uint64_t last, uint64_t count, bool refused) override;
  bool AwaitsConfirms() const override { return !unconfirmed_.empty(); }

  void DeclareOrigin();
  void DeleteOrigin();
  void Publish(QueueRef parked);
  void Replay(QueueRef parked);

  const QueueSpec& parked_;
  const std::string origin_;
  bool declared_ = false;
  std::deque<MessageId> unconfirmed_;
};

}  // namespace quorate::simulation
