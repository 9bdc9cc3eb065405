#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/btree_set.h"
#include "base/fifo.h"
#include "base/ids.h"
#include "base/on_demand.h"
#include "base/segment.h"
#include "broker/message/record.h"
#include "broker/queue/messages/taken_message.h"
#include "broker/queue/model/shard_types.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

inline constexpr IdRange kAllNumbers{0, std::numeric_limits<uint64_t>::max()};

// What a consumer has not yet settled, by delivery number. Its memory is in proportion to size(),
// however far apart the numbers are.
class HeldMessages {
 public:
  size_t size() const { return list_ ? list_->size : 0; }
  bool empty() const { return size() == 0; }
  // The lowest number, of which there must be one.
  uint64_t oldest() const { return list_->entries.front().number; }

  // Numbers rise.
  void Add(uint64_t number, const TakenMessage& message) {
    List& list = list_.Get();
    list.entries.push_back({number, message});
    list.peak = std::max(list.peak, ++list.size);
  }

  // Calls visit(number, message) for those held among `numbers`, in order.
  template <typename Visit>
  void ForEach(IdRange numbers, Visit visit) const {
    if (!list_) return;
    const Fifo<Entry>& entries = list_->entries;
    for (size_t i = Find(numbers.begin); i < entries.size() && entries[i].number < numbers.end;
         ++i) {
      if (entries[i].held()) visit(entries[i].number, entries[i].message);
    }
  }

  void Remove(IdRange numbers);

 private:
  struct Entry {
    uint64_t number = 0;
    TakenMessage message;

    bool held() const { return message.meta.id != 0; }
  };

  struct List {
    // A settled entry stays as a gap until the gaps outnumber the rest.
    Fifo<Entry> entries;
    size_t size = 0;
    // Since the memory was last freed.
    size_t peak = 0;
  };

  // The position of the first entry with this number or a higher one. It needs the list.
  size_t Find(uint64_t number) const;

  OnDemand<List> list_;
};

class Queue;
class Sender;

using Urgency = proto::ShardEvent::Recall::Urgency;

// The last of the messages that a consumer holds, if they lie beyond its prefetch. Only its node
// has them, and it hands them on as the client makes room. Reserves makes every change to it.
struct Reserve {
  // The delivery number of the first, or zero if there is none.
  uint64_t first = 0;
  uint32_t size = 0;
  uint32_t cost = 0;
  // How many its node has asked for.
  uint32_t wanted = 0;
  // What its node has been told.
  Urgency recall = proto::ShardEvent::Recall::NONE;
};

// A consumer's part in a group of a stream.
struct GroupMember {
  // The numbers are saved.
  enum class Role : uint8_t { kWaiting = 0, kActive = 1, kSteppingDown = 2 };

  proto::StreamGroup group;
  Role role = Role::kWaiting;
};

// Owned by its sender. After changing it, call its queue's ConsumerSet::Refresh().
struct Consumer {
  // Whether its prefetch, its credit and its window allow another delivery.
  bool HasRoom() const {
    return subscribed && (prefetch == 0 || held.size() < prefetch) &&
           window_used < kConsumerWindow && reserve.size == 0 &&
           (credit_end == 0 || next_number < credit_end);
  }
  bool HasCredit() const { return HasRoom() && (!needs_loans || loan > 0); }

  Sender* sender = nullptr;
  ConsumerId id;
  Queue* queue = nullptr;

  int64_t priority = 0;
  uint32_t prefetch = 0;
  bool needs_loans = false;
  bool exclusive = false;
  // See ShardCommand::Consume.
  bool is_link = false;
  // False once cancelled, and for a Get.
  bool subscribed = false;
  // It has been told that messages wait, and has not lent since.
  bool hungry = false;
  // On its queue's count: when it arrived, and when it last had a message or else arrived.
  uint64_t arrival = 0;
  uint64_t turn = 0;

  uint64_t next_number = 1;
  // See ShardCommand::Limits.
  uint64_t credit_end = 0;
  // With the part that it has done without from its start.
  uint64_t window_used = 0;
  HeldMessages held;
  Reserve reserve;
  // Null unless it has a group.
  std::unique_ptr<GroupMember> member;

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
  std::optional<int64_t> top_priority() const {
    return subscribers_.empty() ? std::nullopt : std::optional((*subscribers_.begin())->priority);
  }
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
  // Whether no other subscriber would come before this one, if all had room.
  bool IsFavoured(const Consumer& consumer) const;
  // Whether one could take a message, with a loan if need be.
  bool HasIdle() const { return !single_active_ && !(ready_.empty() && borrowers_.empty()); }
  // How many subscribers share the messages.
  size_t rival_count() const { return single_active_ ? 1 : subscribers_.size(); }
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
