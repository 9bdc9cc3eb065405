#pragma once

#include <cstdint>

#include "base/ids.h"
#include "broker/queue/held_messages.h"
#include "broker/queue/record.h"

namespace quorate::queue {

class Queue;
class Stream;

// Owned by its stream. After changing it, call its queue's ConsumerSet::Refresh().
struct Consumer {
  // Whether its prefetch and its window allow another delivery.
  bool HasRoom() const {
    return subscribed && (prefetch == 0 || held.size() < prefetch) && window_used < kConsumerWindow;
  }
  bool HasCredit() const { return HasRoom() && (!needs_loans || loan > 0); }

  Stream* stream = nullptr;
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

}  // namespace quorate::queue
