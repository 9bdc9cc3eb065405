#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "broker/catalog/topology.h"
#include "broker/cluster/context.h"
#include "broker/queue/departure.h"
#include "broker/queue/shard_types.h"
#include "proto/shard.pb.h"

namespace quorate::cluster {

// Finds where a message goes from one shard's outboxes, by the catalog as it is now.
class OutboxRouter {
 public:
  OutboxRouter(const Context& context, GroupId shard) : context_(context), shard_(shard) {}

  // `message` has its record. Every result lasts until the next call, if the arguments do.
  std::span<const QueueRef> Route(QueueId source, const proto::QueueConfig::Route& route,
                                  const queue::OutboxMessage& message);
  queue::Departure& departure() { return departure_; }
  // The addresses that get it as a direct reply.
  std::span<const std::string_view> callers() const { return callers_; }

 private:
  void RouteDeadLetter(const proto::QueueConfig::Route& route);
  void FindCallers();
  routing::Envelope Envelope();

  const Context& context_;
  const GroupId shard_;
  queue::Departure departure_;
  catalog::RouteScratch scratch_;
  std::vector<QueueRef> targets_;
  std::vector<std::string_view> callers_;
};

}  // namespace quorate::cluster
