#pragma once

#include <cstdint>
#include <vector>

#include "simulation/workload/client.h"

namespace quorate::simulation {

// Consumes from one queue, or polls it, and settles what it gets in every way and any order.
class ConsumingClient final : public Client, public cluster::Consumer {
 public:
  enum class Manner : uint8_t {
    kSubscribing,
    kBorrowing,  // as under a global prefetch
    kPolling,
    kResident,  // acknowledges everything at once, and otherwise sends nothing
    kDraining,  // the same, and declares nothing
  };

  ConsumingClient(Stage& stage, Frontend& frontend, const QueueSpec& spec, Manner manner);

  const QueueSpec& spec() const { return spec_; }

  void OnDelivery(const cluster::Delivery& delivery) override;
  void OnCancelled() override;
  void OnHungry() override;
  void OnLoanUsed(uint32_t /*lent*/, uint32_t /*used*/) override {}
  void OnDisconnected() override;

 private:
  struct Held {
    uint64_t number = 0;
    MessageId id;
  };

  void Step() override;
  void OnClosing() override;
  void OnClosed() override { OnSettlementsApplied(); }

  void Subscribe();
  void OnQueueGone();
  bool IsPrompt() const { return manner_ == Manner::kResident || manner_ == Manner::kDraining; }
  void RaisePrefetch();
  void SettleSome();
  void Settle(const Held& held, Ledger::Outcome outcome);
  void OnSettlementsApplied();
  void ReportDrained();
  void Cancel(bool release);
  void Forget();
  void CheckIsOnlyActive();

  const QueueSpec& spec_;
  const Manner manner_;
  uint32_t prefetch_;
  Ledger::Reader reader_;
  ConsumerId id_;
  bool cancelled_ = false;
  uint64_t last_delivery_ = 0;
  uint64_t undrained_cost_ = 0;
  std::vector<Held> held_;
  // Acknowledged or rejected, and not yet known to be applied.
  std::vector<MessageId> settled_;
};

}  // namespace quorate::simulation
