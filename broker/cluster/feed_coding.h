#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/coding.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/message.h"
#include "broker/queue/shard_types.h"

// The payloads of proto::Feed.

namespace quorate::cluster {

// How far a feed may run ahead of what its subscriber has said it has, in FeedCost().
inline constexpr size_t kFeedWindow = size_t{8} << 20;

size_t FeedCost(const Message& feed);

SharedBytes EncodeDeliveries(std::span<const queue::HeldDelivery> deliveries);

// Absent if what comes next in `reader` is not a delivery.
std::optional<Delivery> ReadDelivery(ByteReader& reader);

}  // namespace quorate::cluster
