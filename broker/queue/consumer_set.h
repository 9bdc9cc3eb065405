#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/btree_set.h"
#include "broker/queue/consumer.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// Decides which of a queue's consumers gets the next message: among those with credit, the one of
// highest priority that has waited longest. With `single_active`, only one is ever considered.
class ConsumerSet {
 public:
  explicit ConsumerSet(bool single_active) : single_active_(single_active) {}

  size_t subscriber_count() const { return subscribers_.size(); }
  // With those that only hold messages.
  std::vector<Consumer*> All() const;
  bool Admits(bool exclusive) const;

  void Add(Consumer& consumer);
  void Unsubscribe(Consumer& consumer);
  void Remove(Consumer& consumer);
  // Its credit may have changed.
  void Refresh(Consumer& consumer);

  // Null if nobody can take a message.
  Consumer* Next() {
    if (!single_active_) return ready_.empty() ? nullptr : *ready_.begin();
    Consumer* active = Active();
    return active != nullptr && active->HasCredit() ? active : nullptr;
  }
  // With `single_active`, the consumer that has the queue or will have it next. Otherwise null.
  const Consumer* ActiveOrNext() const;
  // Up to `limit` of those that can take a message now, starting with Next().
  std::vector<const Consumer*> Takers(size_t limit);
  // Next() has been given a message.
  void EndTurn(Consumer& consumer);

  // Marks as hungry, and returns, those that could take a message if they had a loan.
  std::vector<Consumer*> TakeHungry();

  void Save(proto::SavedQueue& saved) const;
  void Restore(const proto::SavedQueue& saved);
  // For a consumer that has its arrival already.
  void Restore(Consumer& consumer);

 private:
  template <uint64_t Consumer::*kOrder>
  struct ByPriorityThen {
    bool operator()(const Consumer* left, const Consumer* right) const {
      if (left->priority != right->priority) return left->priority > right->priority;
      return left->*kOrder < right->*kOrder;
    }
  };
  using ByArrival = absl::btree_set<Consumer*, ByPriorityThen<&Consumer::arrival>>;

  // Null during a handover, and without subscribers.
  Consumer* Active();

  bool single_active_;
  uint64_t clock_ = 0;
  uint64_t active_arrival_ = 0;
  Consumer* active_ = nullptr;
  ByArrival all_;
  ByArrival subscribers_;
  // Those that lack only a loan and have not been told of waiting messages.
  ByArrival borrowers_;
  // Those with credit.
  absl::btree_set<Consumer*, ByPriorityThen<&Consumer::turn>> ready_;
};

}  // namespace quorate::queue
