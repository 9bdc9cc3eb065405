#pragma once

#include <string>

#include "base/fifo.h"
#include "base/on_demand.h"
#include "broker/mqtt/flows/intake.h"
#include "broker/mqtt/flows/queues.h"

namespace quorate::mqtt {

// Copies the retained messages that match a new subscription into its queue, a page at a time. So
// they are as safe as any other, and their flow is controlled alike.
class RetainedCopier {
 public:
  RetainedCopier(Host& host, const Subscriptions& subscriptions, OnDemand<Intake>& intake,
                 Outflow& outflow, const Queues& queues)
      : host_(host),
        subscriptions_(subscriptions),
        intake_(intake),
        outflow_(outflow),
        queues_(queues) {}

  size_t waiting() const { return searches_.size(); }
  // Whether it will soon have copied all. It will not in an alarm, or if there is much to search.
  bool is_quick() const { return is_copying() && pages_ <= kQuickPages; }
  // False while it waits for an alarm to end, or for the client to read.
  bool is_copying() const { return !searches_.empty() && !is_paused_; }

  // Call it before the subscription is bound.
  void Add(std::string_view filter);
  // Call it in each turn in which the channel does not wait. It may make that wait.
  void Advance();

 private:
  static constexpr size_t kQuickPages = 32;

  void Copy(const proto::RetainedMessage& retained, const SubscriptionOptions& options);
  void OnPage(const proto::RegistryReply& page);
  void FinishSearch();

  Host& host_;
  const Subscriptions& subscriptions_;
  OnDemand<Intake>& intake_;
  Outflow& outflow_;
  const Queues& queues_;
  Fifo<proto::RegistryCommand::Search> searches_;
  // Since it last had nothing to do.
  size_t pages_ = 0;
  bool is_searching_ = false;
  bool is_paused_ = false;
};

}  // namespace quorate::mqtt
