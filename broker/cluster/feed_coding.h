#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/coding.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/message.h"
#include "broker/queue/shard_types.h"

// The payloads of proto::Feed.

namespace quorate::cluster {

// How far a feed may run ahead of what its subscriber has said it has, in FeedCost().
inline constexpr size_t kFeedWindow = size_t{8} << 20;

size_t FeedCost(const Message& feed);

// Appends the payloads of one event, and returns their size.
size_t EncodeDeliveries(std::span<const queue::HeldDelivery> deliveries,
                        std::vector<SharedBytes>& payloads);

class DeliveryReader {
 public:
  // Takes the payloads of one event from the front of `payloads`, which must not be empty.
  explicit DeliveryReader(std::span<const SharedBytes>& payloads);

  bool done() const { return list_.empty(); }
  // Absent if what comes next is not a delivery.
  std::optional<Delivery> Next();

 private:
  ByteReader list_;
  std::span<const SharedBytes> large_records_;
};

}  // namespace quorate::cluster
