#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/btree_set.h"
#include "base/ids.h"
#include "broker/message/record.h"
#include "broker/queue/consumers/held_messages.h"
#include "broker/queue/model/shard_types.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

class Queue;
class Sender;

// Owned by its sender. After changing it, call its queue's ConsumerSet::Refresh().
struct Consumer {
  // Whether its prefetch and its window allow another delivery.
  bool HasRoom() const {
    return subscribed && (prefetch == 0 || held.size() < prefetch) && window_used < kConsumerWindow;
  }
  bool HasCredit() const { return HasRoom() && (!needs_loans || loan > 0); }

  Sender* sender = nullptr;
  ConsumerId id;
  Queue* queue = nullptr;

  int64_t priority = 0;
  uint32_t prefetch = 0;
  bool needs_loans = false;
  bool exclusive = false;
  // False once cancelled, and for a Get.
  bool subscribed = false;
  // It has been told that messages wait, and has not lent since.
  bool hungry = false;
  // On its queue's count: when it arrived, and when it last had a message or else arrived.
  uint64_t arrival = 0;
  uint64_t turn = 0;

  uint64_t next_number = 1;
  // With the part that it has done without from its start.
  uint64_t window_used = 0;
  HeldMessages held;

  // These two are zero between commands.
  uint32_t loan = 0;
  // Its latest deliveries, which are in no event yet.
  uint32_t unannounced = 0;
};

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
