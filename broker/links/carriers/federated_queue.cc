#include "broker/links/carriers/federated_queue.h"

#include "broker/routing/federation.h"

namespace quorate::links {
namespace {

// Below that of the upstream's own consumers. And a link is not fetched for, or messages would go
// round between sites that nobody consumes at.
constexpr int64_t kLinkPriority = -1;

Flow::Plan PlanOfQueue(const LinkId& id, const UpstreamSettings& settings) {
  return {.queue = id.upstream,
          .consumer_tag = FitName(settings.consumer_tag),
          .consumer_arguments =
              fields::Table().Set("x-priority", fields::FieldValue::Integer(kLinkPriority)).bytes(),
          .needs_route = true};
}

// Takes the entry for that queue out of a message's trail, and returns how often it has been there.
int64_t TakeVisits(fields::Table& headers, std::string_view uri, std::string_view queue) {
  const auto trail =
      headers.view().Find(routing::kReceivedFromHeader).value_or(fields::FieldView()).AsArray();
  if (!trail) return 0;
  int64_t visits = 0;
  std::string others;
  for (const fields::FieldView stop : *trail) {
    const auto member = [&](std::string_view name) {
      return stop.AsTable().value_or(fields::TableView()).Find(name).value_or(fields::FieldView());
    };
    if (member("uri").AsString() == uri && member("queue").AsString() == queue) {
      visits = std::clamp<int64_t>(member("visit-count").AsInteger().value_or(0), 0, INT32_MAX);
    } else {
      stop.AppendTo(others);
    }
  }
  headers.Set(routing::kReceivedFromHeader, {fields::FieldType::kArray, others});
  return visits;
}

}  // namespace

FederatedQueue::FederatedQueue(const Surroundings& surroundings, Demand& demand, const LinkId& id,
                               const proto::LinkDefinition& definition,
                               const UpstreamSettings& settings)
    : Carrier(surroundings, id, definition, settings, PlanOfQueue(id, settings)),
      demand_(demand),
      trusts_user_id_(settings.trusts_user_id) {}

void FederatedQueue::PrepareSource(Errand& errand) {
  const catalog::Queue* own = topology().FindQueue(id_.vhost, id_.downstream);
  if (own == nullptr) return;
  errand.Ensure(amqp091::QueueDeclare{.queue = id_.upstream,
                                      .durable = own->durable(),
                                      .auto_delete = own->auto_delete(),
                                      .arguments = fields::TableView(own->arguments())});
}

void FederatedQueue::Steer() {
  const catalog::Queue* own = topology().FindQueue(id_.vhost, id_.downstream);
  if (own == nullptr || std::exchange(round_, demand_.round()) == demand_.round()) return;
  const std::optional<Interest> interest = demand_.Of(own->ref);
  if (!interest) return;
  const uint64_t count = appetite_.Next(interest->ready, flow_.moved());
  // An auto-delete queue upstream would not outlast a rest.
  const uint64_t allowance = own->auto_delete() ? Flow::kUnlimited : count;
  flow_.Allow(interest->priority > kLinkPriority ? allowance : 0);
}

bool FederatedQueue::Amend(Cargo& cargo) {
  using fields::FieldValue;
  Amendment message(cargo);
  fields::Table& headers = message.headers();
  if (!headers.view().Find(routing::kReceivedFromHeader)) {
    headers.Set("x-original-exchange", FieldValue::String(cargo.exchange))
        .Set("x-original-routing-key", FieldValue::String(cargo.routing_key));
  }
  // It would send the message to other queues too.
  if (const auto copies = headers.view().Find("CC"))
    headers.Set("x-original-cc", *copies).Erase("CC");
  const std::string& uri = source_.address().shown;
  fields::Table entry;
  entry.Set("uri", FieldValue::String(uri))
      .Set("queue", FieldValue::String(id_.upstream))
      .Set("redelivered", FieldValue::Bool(cargo.redelivered))
      .Set("visit-count", FieldValue::Integer(TakeVisits(headers, uri, id_.upstream) + 1));
  Prepend(headers, routing::kReceivedFromHeader, entry.view());
  if (!trusts_user_id_) message.properties().user_id.reset();
  cargo.exchange.clear();
  cargo.routing_key = id_.downstream;
  return true;
}

}  // namespace quorate::links
