#pragma once

#include <optional>
#include <string_view>

#include "base/time.h"
#include "broker/catalog/model/entities.h"
#include "broker/catalog/model/refusal.h"
#include "proto/shard.pb.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// What a queue's flags and arguments mean.
struct QueueSettings {
  // If present, the rest covers only the valid arguments.
  Refusal refusal;
  proto::QueueConfig config;
  QueueType type = QueueType::kClassic;
  std::optional<Duration> consumer_timeout;
  // Zero for the cluster's default.
  uint32_t replicas = 0;
};

// Includes the definition's `policies`.
QueueSettings ReadQueueSettings(const proto::QueueDefinition& definition);

bool DeclaresStream(const proto::QueueDefinition& definition);

// Gives a declaration that names no type the default of its virtual host, if the queue can have it.
// A queue that exists keeps its type. Either pointer may be null.
void AddDefaultQueueType(const Vhost* vhost, const Queue* current,
                         proto::QueueDefinition& definition);

// Checks the values in a policy's definition as those of the arguments that they stand for.
Refusal CheckPolicyValues(const Resource& policy, std::string_view definition);
// The same for those of streams. It is asked before the log, since earlier releases took any.
Refusal CheckRetentionPolicy(const proto::PolicyDefinition& policy);

// For the hidden queue of a delayed exchange.
proto::QueueConfig DelayedQueueConfig(std::string_view vhost, std::string_view exchange);
proto::QueueConfig RegistryConfig(std::string_view vhost);

// Whether `received` asks for the queue that exists. Unknown arguments may differ.
Refusal CheckEquivalent(const proto::QueueDefinition& received, const Queue& current);

}  // namespace quorate::catalog
