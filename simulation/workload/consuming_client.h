#pragma once

#include <cstdint>
#include <map>
#include <string>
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
    kWorking,   // has a small prefetch, and settles quickly but for the odd long job
    kSticking,  // the same, but one job lasts until others have had all the rest
  };

  ConsumingClient(Stage& stage, ClientHost& host, const QueueSpec& spec, Manner manner);

  const QueueSpec& spec() const { return spec_; }
  bool IsStuck() const { return manner_ == Manner::kSticking && jobs_until_stuck_ == 0; }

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
  void OnClosed() override;
  bool Expects(const Error& error) override;
  void OnDelivery(const session::Delivery& delivery) override;
  void OnCancelled(std::string_view consumer_tag) override;

  bool IsPrompt() const { return manner_ == Manner::kResident || manner_ == Manner::kDraining; }
  bool IsWorker() const { return manner_ == Manner::kWorking || manner_ == Manner::kSticking; }
  uint32_t DrawPrefetch();
  void Configure();
  void SetPrefetch();
  void Read();
  void OnQueueGone();
  void Work();
  // Gives more credit or less, and now and then drains it.
  void ChangeCredit();
  void CheckAnnotation(MessageId id, const message::Record& record);
  // Cancels, raises its prefetch or closes, the more rarely the higher `calm` is.
  void MaybeChange(uint64_t calm);
  void SettleSome();
  session::Outcome DrawOutcome();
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
  // It consumes by credit, and annotates what it gives back.
  bool has_credit_ = false;
  bool is_querying_ = false;
  // No more deliveries than this may still come.
  uint32_t most_to_come_ = 0;
  std::map<MessageId, std::string> annotated_;
  uint64_t last_tag_ = 0;
  // Only for a worker.
  Duration job_time_{};
  Micros busy_until_{};
  uint64_t jobs_until_stuck_ = 0;
  std::vector<Held> held_;
  std::vector<Held> uncommitted_;
  // Acknowledged or rejected, and not yet known to be applied.
  std::vector<MessageId> settled_;
};

}  // namespace quorate::simulation
