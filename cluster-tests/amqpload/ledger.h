#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "basics.h"

namespace amqpload {

// What is known of one publisher's messages. Message s takes route s mod routes.
struct Ledger {
  struct Message {
    Nanos sent_at;
    uint32_t copies_due;
    bool confirm_due, nacked;
    bool settled() const { return !confirm_due && (nacked || copies_due == 0); }
  };

  std::vector<uint32_t> queues;                  // where each route leads
  std::vector<Message> ring;                     // messages [first_unsettled, sent)
  std::vector<std::vector<uint64_t>> delivered;  // a bitmap of sequence numbers per copy
  uint64_t quota = std::numeric_limits<uint64_t>::max();
  uint64_t sent = 0, first_unsettled = 0, first_unconfirmed = 0, unconfirmed = 0;

  uint32_t queue(uint64_t sequence) const { return queues[sequence % queues.size()]; }
  Message& message(uint64_t sequence) { return ring[sequence & (ring.size() - 1)]; }

  bool mark_delivered(uint32_t copy, uint64_t sequence) {
    std::vector<uint64_t>& bitmap = delivered[copy];
    if (sequence / 64 >= bitmap.size()) bitmap.resize(sequence / 32 + 1);
    const uint64_t bit = uint64_t{1} << sequence % 64;
    const bool fresh = !(bitmap[sequence / 64] & bit);
    bitmap[sequence / 64] |= bit;
    return fresh;
  }
};

}  // namespace amqpload
