#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "broker/catalog/topology.h"
#include "simulation/workload/client.h"

namespace quorate::simulation {

// Publishes in bursts and transactions to one queue, or to the exchange in front of it.
class PublishingClient final : public Client, public cluster::Publisher {
 public:
  // It closes after `bursts`.
  PublishingClient(Stage& stage, Frontend& frontend, const QueueSpec& spec, uint64_t bursts);

  void OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused) override;

 private:
  struct Unconfirmed {
    MessageId id;
    uint32_t shards = 0;
    bool refused = false;
    Micros sent_at{};
    Micros tolerable_pause{};
    // The shard of a queue that lives on one node, and whether that had ended before the publish.
    GroupId local_shard;
    bool was_dead = false;
  };

  void Step() override;
  bool AwaitsConfirms() const override { return !unconfirmed_.empty(); }
  void PublishOne(uint64_t transaction);
  std::span<const QueueRef> Route(const std::string& exchange, const std::string& key);
  std::vector<Ledger::Destination> DestinationsOf(std::span<const QueueRef> routed) const;

  const QueueSpec& spec_;
  uint64_t bursts_left_;
  catalog::RouteScratch scratch_;
  uint64_t last_tag_ = 0;
  std::map<uint64_t, Unconfirmed> unconfirmed_;
};

}  // namespace quorate::simulation
