#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "broker/amqp/properties.h"
#include "broker/queue/death_history.h"
#include "broker/queue/record.h"
#include "broker/queue/shard_types.h"
#include "proto/shard.pb.h"

namespace quorate::queue {

// A message from an outbox as it is published anew: a dead letter with its history, one that is
// replayed, or a delayed message that is due. Reuse one to spare allocations.
class Departure {
 public:
  // `message` has its record. Both arguments must outlast the results below. It fails only if the
  // record is damaged.
  absl::Status Prepare(const proto::QueueConfig::Route& route, const OutboxMessage& message);

  Record& record() { return record_; }
  // The keys by which it is routed beside its routing key.
  std::span<const std::string_view> extra_keys() const { return extra_keys_; }
  // Only for a dead letter.
  const DeathHistory& history() const { return history_; }
  // Only for a replayed one: the name of the queue that it goes back to.
  std::string_view destination() const { return destination_; }

 private:
  void Revive();
  void ReadKeys(const amqp::Properties& properties);
  void EndDelay(amqp::Properties& properties);
  void DeadLetter(const proto::QueueConfig::Route& route, const OutboxMessage& message,
                  amqp::Properties& properties);

  Record record_;
  std::string_view destination_;
  std::vector<std::string_view> extra_keys_;
  // The routing key, and those extra keys that consumers may see.
  std::vector<std::string_view> visible_keys_;
  DeathHistory history_;
  std::string hidden_keys_;
  std::string properties_;
};

}  // namespace quorate::queue
