#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "broker/message/death_history.h"
#include "broker/message/properties.h"
#include "broker/message/record.h"
#include "proto/shard.pb.h"

namespace quorate::message {

// A message from an outbox as it is published anew: a dead letter with its history, one that is
// replayed, or a delayed message that is due. Reuse one to spare allocations.
class Republication {
 public:
  // `stored` is its record, and `entry` says why and when it entered the outbox. `route` and
  // `stored` must outlast the results below.
  void Prepare(const proto::QueueConfig::Route& route, std::string_view stored, Demise entry,
               std::string_view annotations = "");

  // Why it first left its queue, which is never kKept.
  OutboxReason reason() const { return reason_; }
  // Why it could not be read; empty if it could. What could not be read is passed on as bytes.
  std::string_view damage() const { return damage_; }
  // What its queue is to store, should it find no target.
  const Record& returned() const { return returned_; }

  Record& record() { return record_; }
  // The keys by which it is routed beside its routing key.
  std::span<const std::string_view> extra_keys() const { return extra_keys_; }
  // Only for a dead letter.
  const DeathHistory& history() const { return history_; }
  // Only for a replayed one: the name of the queue that it goes back to.
  std::string_view destination() const { return destination_; }

 private:
  Properties Read(std::string_view encoded);
  void Revive();
  void ReadKeys(const Properties& properties);
  void EndDelay(Properties& properties);
  void DeadLetter(const proto::QueueConfig::Route& route, Demise demise, Properties& properties);

  Record record_;
  Record returned_;
  OutboxReason reason_ = OutboxReason::kRejected;
  std::string damage_;
  std::string salvaged_properties_;
  std::string_view destination_;
  std::vector<std::string_view> extra_keys_;
  // The routing key, and those extra keys that consumers may see.
  std::vector<std::string_view> visible_keys_;
  DeathHistory history_;
  std::string hidden_keys_;
  std::string annotations_;
  std::string properties_;
};

}  // namespace quorate::message
