#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/coding.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/context/peer_message.h"
#include "broker/queue/model/shard_types.h"

// The payloads of proto::Feed.

namespace quorate::cluster {

// How far a feed may run ahead of what its subscriber has said it has, in FeedCost().
inline constexpr size_t kFeedWindow = size_t{8} << 20;

size_t FeedCost(const PeerMessage& feed);

// What the deliveries of an event come with. See ShardEvent::Deliveries.
struct DeliveryExtras {
  static DeliveryExtras Of(const proto::ShardEvent::Deliveries& event) {
    return {event.have_receipts(), event.have_history()};
  }

  bool receipts = false;
  bool history = false;
};

// Appends the payloads of one event, and returns their size.
size_t EncodeDeliveries(std::span<const queue::HeldDelivery> deliveries,
                        std::vector<SharedBytes>& payloads, DeliveryExtras extras = {});

class DeliveryReader {
 public:
  // Takes the payloads of one event from the front of `payloads`, which must not be empty.
  explicit DeliveryReader(std::span<const SharedBytes>& payloads, DeliveryExtras extras = {});

  bool done() const { return list_.empty(); }
  // Absent if what comes next is not a delivery.
  std::optional<Delivery> Next();

 private:
  ByteReader list_;
  std::span<const SharedBytes> large_records_;
  DeliveryExtras extras_;
};

// Keeps one sender's feed from one shard flowing, with no event missed or repeated, whichever
// replica it comes from.
class Subscriber {
 public:
  Subscriber(LoopContext& context, GroupId shard) : context_(context), shard_(shard) {}

  uint64_t next_event() const { return next_event_; }

  // Takes events from `source`, or from nobody if that is zero. Call it often while any are
  // expected.
  void Follow(MemberId source);
  // Returns whether `feed` holds the next events, and if so counts them as seen.
  bool Accept(const PeerMessage& feed);

 private:
  void Restart();
  void Send(bool end);

  LoopContext& context_;
  const GroupId shard_;
  MemberId source_;
  uint64_t epoch_ = 0;
  uint64_t next_event_ = 1;
  size_t unacknowledged_cost_ = 0;
  Metronome polls_{kRetryPeriod};
};

}  // namespace quorate::cluster
