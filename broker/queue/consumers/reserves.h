#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "broker/queue/consumers/consumer.h"
#include "broker/queue/messages/taken_message.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::queue {

// The accounts of one queue's look-ahead: which consumers take part, and what is reserved for each.
// It notes each change of a consumer with that one's sender.
class Reserves {
 public:
  // Each advance of the queue visits them all. So many workers share their commits anyway.
  static constexpr size_t kMostMembers = 64;

  // By arrival, those that have a reserve or want one.
  std::span<Consumer* const> members() const { return members_; }
  QueueLength length() const { return length_; }

  // Nothing may be reserved before this time. Zero if there has been no such pause.
  WallTime resume_at() const { return resume_at_; }
  void PauseUntil(WallTime time) { resume_at_ = time; }

  // Does nothing if that would make too many members.
  void SetWanted(Consumer& consumer, uint32_t count);
  // Among the favoured with room for that cost, the one that has least. Null if there is none.
  Consumer* Neediest(const ConsumerSet& consumers, uint64_t cost) const;
  // The message is the consumer's newest.
  void Add(Consumer& consumer, const TakenMessage& message);
  // Those below number `end` are reserved no longer. It still holds them.
  void Remove(Consumer& consumer, uint64_t end,
              absl::FunctionRef<void(const TakenMessage&)> on_removed);
  // Tells its node, unless that has been told as much.
  static void Recall(Consumer& consumer, Urgency urgency);
  // It must have no reserve.
  void Forget(Consumer& consumer);

  // For a consumer that is being loaded, and for each of its reserved messages.
  void Restore(Consumer& consumer) { UpdateMembership(consumer); }
  void Restore(Consumer& consumer, const TakenMessage& message);

 private:
  void UpdateMembership(Consumer& consumer);

  std::vector<Consumer*> members_;
  QueueLength length_;
  WallTime resume_at_;
};

}  // namespace quorate::queue
