#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "simulation/workload/client.h"

namespace quorate::simulation {

// Consumes from one queue, or polls it, and settles what it gets in every way and any order, at
// once or in transactions.
class ConsumingClient final : public Client, private session::Consumer::Observer {
 public:
  enum class Manner : uint8_t {
    kSubscribing,
    kBorrowing,  // under a prefetch for the whole channel
    kPolling,
    kResident,  // acknowledges everything at once, or needs not, and otherwise sends nothing
    kDraining,  // the same, and declares nothing
  };

  ConsumingClient(Stage& stage, ClientHost& host, const QueueSpec& spec, Manner manner);

  const QueueSpec& spec() const { return spec_; }

 private:
  struct Held {
    uint64_t tag = 0;
    MessageId id;
    // Only while it is in the open transaction.
    session::Outcome outcome = session::Outcome::kAcknowledged;
  };

  void Step() override;
  void OnTurn() override;
  void OnClosing() override;
  void OnClosed() override { OnSettlementsApplied(); }
  bool Expects(const Error& error) override;
  void OnDelivery(const session::Delivery& delivery) override;
  void OnCancelled(std::string_view consumer_tag) override;

  bool IsPrompt() const { return manner_ == Manner::kResident || manner_ == Manner::kDraining; }
  void Configure();
  void SetPrefetch();
  void Read();
  void OnQueueGone();
  void SettleSome();
  void Settle(Held held, session::Outcome outcome);
  void NoteSettled(const Held& held);
  void EndTransaction();
  void OnSettlementsApplied();
  void CheckIsOnlyActive();

  const QueueSpec& spec_;
  const Manner manner_;
  uint32_t prefetch_;
  const bool no_ack_;
  const bool transactional_;
  Audit::Reader reader_;
  bool configured_ = false;
  bool subscribed_ = false;
  bool cancelled_ = false;
  uint64_t last_tag_ = 0;
  std::vector<Held> held_;
  std::vector<Held> uncommitted_;
  // Acknowledged or rejected, and not yet known to be applied.
  std::vector<MessageId> settled_;
};

}  // namespace quorate::simulation
