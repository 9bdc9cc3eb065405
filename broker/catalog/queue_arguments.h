#pragma once

#include <optional>
#include <string_view>

#include "base/time.h"
#include "broker/catalog/entities.h"
#include "broker/catalog/refusal.h"
#include "proto/shard.pb.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// What a queue's flags and arguments mean.
struct QueueSettings {
  // If present, the rest covers only the valid arguments.
  Refusal refusal;
  proto::QueueConfig config;
  bool quorum = false;
  std::optional<Duration> consumer_timeout;
};

QueueSettings ReadQueueSettings(const proto::QueueDefinition& definition);

// For the hidden queue of a delayed exchange.
proto::QueueConfig DelayedQueueConfig(std::string_view vhost, std::string_view exchange);

// Whether `received` asks for the queue that exists. Unknown arguments may differ.
Refusal CheckEquivalent(const proto::QueueDefinition& received, const Queue& current);

}  // namespace quorate::catalog
