#include "broker/cluster/outbox_router.h"

#include <algorithm>

#include "broker/routing/reply_names.h"

namespace quorate::cluster {

std::span<const QueueRef> OutboxRouter::Route(QueueId source,
                                              const proto::QueueConfig::Route& route,
                                              const queue::OutboxMessage& message) {
  const catalog::Topology& topology = context_.catalog.topology();
  departure_.Prepare(route, message);
  targets_.clear();
  callers_.clear();
  if (departure_.reason() == queue::OutboxReason::kDue) {
    if (topology.FindDelayedExchange({shard_, source}) == nullptr) return {};
    const std::span<const QueueRef> due = topology.RouteDue({shard_, source}, Envelope(), scratch_);
    FindCallers();
    return due;
  }
  if (departure_.reason() != queue::OutboxReason::kReplayed) {
    RouteDeadLetter(route);
  } else if (const auto* origin =
                 topology.FindQueue(route.virtual_host(), departure_.destination())) {
    targets_.push_back(origin->ref);
  }
  return targets_;
}

void OutboxRouter::RouteDeadLetter(const proto::QueueConfig::Route& route) {
  const catalog::Topology& topology = context_.catalog.topology();
  const catalog::Exchange* exchange = topology.FindExchange(route.virtual_host(), route.exchange());
  if (exchange == nullptr) return;
  for (const QueueRef target : topology.Route(*exchange, Envelope(), scratch_)) {
    const catalog::Queue& found = *topology.FindQueue(target);
    if (departure_.history().WouldCycle(found.name)) continue;
    // A queue to which it returns, now or after a delay, would take it for a duplicate of itself.
    if (found.hidden() || departure_.history().HasDiedIn(found.name)) {
      departure_.record().deduplication_id.reset();
    }
    targets_.push_back(target);
  }
  FindCallers();
}

void OutboxRouter::FindCallers() {
  if (!scratch_.reached_default_exchange()) return;
  callers_ = routing::ReplyAddressesOf(Envelope());
  callers_.resize(std::min(callers_.size(), routing::kMostReplyAddresses));
}

routing::Envelope OutboxRouter::Envelope() {
  const queue::Record& record = departure_.record();
  return {.routing_key = record.routing_key,
          .extra_keys = departure_.extra_keys(),
          .properties = record.properties,
          .delayed = record.delay > Duration(0)};
}

}  // namespace quorate::cluster
