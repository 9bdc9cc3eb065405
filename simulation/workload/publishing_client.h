#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "simulation/workload/client.h"

namespace quorate::simulation {

// Publishes in bursts to one queue, or to the exchange in front of it, with confirms or in
// transactions.
class PublishingClient final : public Client {
 public:
  // It closes after `bursts`.
  PublishingClient(Stage& stage, ClientHost& host, const QueueSpec& spec, uint64_t bursts,
                   Role role = Role::kPublisher);

 private:
  struct Unconfirmed {
    MessageId id;
    Micros sent_at{};
    Micros tolerable_pause{};
    // It may wait this much longer for a queue that is being handed over.
    Micros freeze_limit{};
    // Its queue, if that lives on one node, and whether that had ended before the publish.
    QueueRef local_queue;
    bool was_dead = false;
    // It is, or is confirmed behind, one for such a queue, which may be waited for any time.
    bool may_wait = false;
  };

  void Step() override;
  bool AwaitsConfirms() const override { return !unconfirmed_.empty(); }
  void OnClosing() override { ForgetUncommitted(); }
  bool Expects(const Error& error) override;
  void OnConfirmed(uint64_t last, uint64_t count, bool refused) override;

  void ChooseMode();
  void EndTransaction();
  void ForgetUncommitted();
  void PublishOne();
  // Where the catalog says that it should go.
  std::vector<QueueRef> ExpectedRoute(const std::string& exchange, const std::string& key);
  std::vector<Audit::Destination> DestinationsOf(std::span<const QueueRef> routed) const;
  std::string PropertiesOf(const Audit::Publication& publication, MessageId id) const;
  void NoteSent(Unconfirmed message);
  // For the oldest.
  void Conclude(uint64_t count, bool refused);

  const QueueSpec& spec_;
  uint64_t bursts_left_;
  catalog::RouteScratch scratch_;
  bool has_mode_ = false;
  // The open one, or zero in confirm mode.
  uint64_t transaction_ = 0;
  std::vector<Unconfirmed> uncommitted_;
  std::deque<Unconfirmed> unconfirmed_;
  uint64_t last_confirmed_ = 0;
};

}  // namespace quorate::simulation
