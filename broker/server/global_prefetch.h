#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/ids.h"

namespace quorate::server {

// A channel's limit on the unsettled deliveries of all its consumers together. Their queues are in
// different shards, so it lends its spare credit to those that have messages waiting, in turn.
class GlobalPrefetch {
 public:
  struct Loan {
    ConsumerId consumer;
    uint32_t credit = 0;

    bool operator==(const Loan&) const = default;
  };

  // Zero means no limit.
  void set_limit(uint32_t limit) { limit_ = limit; }
  uint32_t limit() const { return limit_; }
  bool limited() const { return limit_ != 0; }

  // Deliveries count even while there is no limit, since one may be set later.
  void OnDelivered() { ++unsettled_; }
  void OnSettled(uint64_t count) { unsettled_ -= count; }

  // As in RabbitMQ, a consumer whose deliveries do not count still waits while the limit is
  // reached.
  void OnHungry(ConsumerId consumer, bool counts = true);
  // The deliveries that a loan caused have been counted by now.
  void OnLoanEnded(ConsumerId consumer, uint32_t credit);
  // Takes back whatever was lent to a consumer that will say no more.
  void Forget(ConsumerId consumer);

  // Shares out the spare credit.
  [[nodiscard]] std::vector<Loan> Lend();

 private:
  uint32_t limit_ = 0;
  uint64_t unsettled_ = 0;
  absl::btree_map<ConsumerId, uint64_t> lent_;
  // The one that has waited longest comes first.
  std::vector<ConsumerId> hungry_;
  std::vector<ConsumerId> hungry_uncounted_;
};

}  // namespace quorate::server
