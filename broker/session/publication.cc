#include "broker/session/publication.h"

#include <utility>

#include "base/log.h"
#include "broker/cluster/client/gateway.h"
#include "broker/message/death_history.h"
#include "broker/message/properties.h"
#include "broker/queue/model/shard_types.h"
#include "broker/routing/envelope.h"

namespace quorate::session {
namespace {

bool OnlyPassesThrough(const proto::QueueConfig& config, const message::Record& record) {
  return record.ttl == Duration(0) ||
         (config.has_message_ttl_ms() && config.message_ttl_ms() == 0) ||
         queue::MustDropHead(config, {.messages = 1, .body_bytes = record.body.size()});
}

}  // namespace

Refusal PublicationRouter::Route(Rights& rights, std::string_view reply_to,
                                 Publication& publication) {
  message::Record& record = publication.record;
  if (Refusal refusal = rights.CheckPublish(record.exchange)) return refusal;
  const catalog::Topology& topology = rights.principal().topology();
  const auto resource = catalog::Resource::OfExchange(rights.vhost(), record.exchange);
  const catalog::Exchange* exchange = topology.FindExchange(rights.vhost(), record.exchange);
  if (exchange == nullptr) return catalog::NotFound(resource);
  if (exchange->internal) {
    return Error{Error::Kind::kAccessRefused,
                 Text("cannot publish to internal ", resource.ToText())};
  }

  if (Refusal refusal = ReadProperties(rights.principal(), reply_to, record)) return refusal;
  publication.extra_keys = reader_.extra_keys();
  if (Refusal refusal = rights.CheckRoutingKey(*exchange, record.routing_key)) return refusal;
  for (const std::string_view key : publication.extra_keys) {
    if (Refusal refusal = rights.CheckRoutingKey(*exchange, key)) return refusal;
  }

  const routing::Envelope envelope{.routing_key = record.routing_key,
                                   .extra_keys = publication.extra_keys,
                                   .properties = record.properties,
                                   .delayed = record.delay.has_value(),
                                   .unconverted = record.is_amqp091() ? nullptr : &record,
                                   .mqtt = record.mqtt};
  publication.queues = topology.Route(*exchange, envelope, scratch_);
  publication.routing_steps = scratch_.steps();
  if (scratch_.was_too_costly()) {
    return PreconditionFailed(Text("routing this message from ", resource.ToText(),
                                   " takes more than ", routing::kMostSteps,
                                   " steps: use fewer keys, or fewer bindings with wildcards"));
  }
  if (!scratch_.reached_default_exchange()) return std::nullopt;
  publication.callers = callers_ = routing::ReplyAddressesOf(envelope);
  if (callers_.size() > routing::kMostReplyAddresses) {
    return PreconditionFailed(Text("invalid message: it names more than ",
                                   routing::kMostReplyAddresses, " direct reply addresses"));
  }
  return std::nullopt;
}

void PublicationRouter::Divert(const catalog::Topology& topology, std::string_view vhost,
                               Publication& publication) {
  const catalog::Queue* bridge = topology.FindQueue(vhost, catalog::kBridgeQueue);
  if (bridge == nullptr) return;
  message::Record& record = publication.record;
  // A reply to a client of this cluster has nothing to gain from the detour.
  if (record.exchange.empty() && publication.extra_keys.empty()) {
    const catalog::Queue* queue = topology.FindQueue(vhost, record.routing_key);
    if (routing::IsOwnReplyName(record.routing_key) || (queue != nullptr && queue->owner())) return;
  }
  publication.callers = {};
  only_queue_ = bridge->ref;
  publication.queues = {&only_queue_, 1};
  // It must not expire on the way, and RabbitMQ needs the BCC header.
  record.ttl.reset();
  if (!record.hidden_keys) return;
  std::vector<fields::FieldValue> keys;
  for (ByteReader reader(*record.hidden_keys); !reader.empty();)
    keys.push_back(fields::FieldValue::String(fields::ReadShortString(reader)));
  message::Properties properties = *message::Properties::Parse(record.properties);
  fields::Table headers(properties.headers.value_or(fields::TableView()));
  properties.headers = headers.Set("BCC", fields::FieldValue::Array(keys)).view();
  record.properties = properties_ = properties.Encode();
}

Refusal PublicationRouter::Aim(const Rights& rights, std::string_view queue,
                               Publication& publication) {
  const catalog::Queue* found = rights.principal().topology().FindQueue(rights.vhost(), queue);
  if (found == nullptr) return catalog::NotFound(catalog::Resource::OfQueue(rights.vhost(), queue));
  message::Record& record = publication.record;
  if (Refusal refusal = reader_.Read(record, {routing::kReplyQueue, routing::kReplyQueue}))
    return refusal;
  // Its next death adds to its history, and RabbitMQ has seen to it that it is no duplicate.
  record.dead_lettered = message::ClaimedOriginOf(record).has_value();
  record.deduplication_id.reset();
  only_queue_ = found->ref;
  publication.queues = {&only_queue_, 1};
  return std::nullopt;
}

Refusal PublicationRouter::ReadProperties(const Principal& principal, std::string_view reply_to,
                                          message::Record& record) {
  if (Refusal refusal = reader_.Read(record, {routing::kReplyQueue, reply_to})) return refusal;
  if (const auto claimed = reader_.user_id();
      claimed && *claimed != principal.name() && !principal.MayImpersonate()) {
    return PreconditionFailed(Text("user_id property set to '", *claimed,
                                   "' but authenticated user was '", principal.name(), "'"));
  }
  if (reader_.used_alias() && reply_to.empty()) {
    return PreconditionFailed("fast reply consumer does not exist");
  }
  return std::nullopt;
}

PublishReport::PublishReport(const catalog::Topology& topology, const Publication& publication) {
  for (const QueueRef ref : publication.queues) {
    const catalog::Queue* queue = topology.FindQueue(ref);
    if (queue == nullptr) continue;
    const proto::QueueConfig config = topology.ConfigOf(*queue);
    if (config.holds_delayed()) {
      otherwise_ = "no queue has it yet: it waits in a delayed exchange, which routes it when due";
    } else if (OnlyPassesThrough(config, publication.record)) {
      otherwise_ =
          "no queue keeps it: for a TTL of 0 or a length limit it was dropped or dead-lettered, "
          "unless a consumer took it at once";
    } else if (config.deduplicate() && publication.record.deduplication_id) {
      candidates_.push_back({.queue = ref, .may_be_duplicate = true});
    } else {
      candidates_ = {{.queue = ref}};
      return;
    }
  }
}

void PublishReport::CountArrivals(cluster::Gateway& gateway) {
  for (size_t i = 0; i < candidates_.size(); ++i) {
    proto::ShardCommand command;
    command.mutable_inspect_queue()->set_count_arrivals(true);
    gateway.Call(candidates_[i].queue, std::move(command),
                 [self = shared_from_this(), i](const proto::ShardReply& reply) {
                   Candidate& candidate = self->candidates_[i];
                   candidate.exists = reply.status() == proto::ShardReply::OK;
                   if (reply.has_arrivals()) candidate.arrivals.push_back(reply.arrivals());
                 });
  }
}

std::string_view PublishReport::WhyNotQueued() const {
  std::string_view why = otherwise_;
  if (why.empty()) {
    why = replied_ ? "it went to a direct reply address, and to no queue" : "no queue took it";
  }
  for (const Candidate& candidate : candidates_) {
    if (!candidate.exists) continue;
    if (!candidate.may_be_duplicate) return "";
    if (candidate.arrivals.empty()) {
      why = "its queue may have dropped it as a duplicate";
    } else if (candidate.arrivals.front() == candidate.arrivals.back()) {
      why = "no queue took it: it was dropped as a duplicate";
    } else {
      return "";
    }
  }
  return why;
}

}  // namespace quorate::session
