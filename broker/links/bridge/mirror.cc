#include "broker/links/bridge/mirror.h"

#include <algorithm>

#include "base/log.h"
#include "broker/links/carriers/carrier.h"
#include "broker/routing/envelope.h"

namespace quorate::links {
namespace {

using amqp091::ReplyCode;

// A stand-in for what ends with its client goes by itself, should the bridge not see that end.
constexpr Duration kStandInExpiry = std::chrono::minutes(30);
constexpr size_t kMostReplyAddresses = 2000;

// As opposed to a refusal that may pass.
bool IsForGood(const Answer& answer, bool is_durable) {
  // RabbitMQ 4.3 has that for a queue which is neither durable nor exclusive.
  return answer.code == ReplyCode::kPreconditionFailed ||
         answer.code == ReplyCode::kCommandInvalid || answer.code == ReplyCode::kNotImplemented ||
         (answer.code == ReplyCode::kInternalError && !is_durable);
}

bool EndsWithClient(const catalog::Queue* queue) {
  return queue == nullptr || queue->owner() || queue->auto_delete();
}

}  // namespace

std::string Mirror::StandInFor(std::string_view queue) {
  return FitName(Text(kBridgePrefix, queue));
}

std::string_view Mirror::OriginalOf(std::string_view name) {
  return name.starts_with(kBridgePrefix) ? name.substr(kBridgePrefix.size()) : name;
}

bool Mirror::HasStandIn(std::string_view name) const {
  const auto found = queues_.find(name);
  return found != queues_.end() && found->second != name;
}

bool Mirror::CannotRoute(const Cargo& cargo) const {
  if (cargo.receipt && cargo.receipt.series == refused_message_.series &&
      cargo.receipt.number == refused_message_.number)
    return true;
  // From each refused exchange, against the direction of the bindings.
  std::vector<std::string_view> pending;
  for (auto refused = refused_.lower_bound({true, ""}); refused != refused_.end(); ++refused)
    pending.push_back(refused->second);
  for (std::set<std::string_view> seen; !pending.empty();) {
    const std::string_view name = pending.back();
    pending.pop_back();
    const catalog::Exchange* exchange = topology().FindExchange(vhost(), name);
    if (exchange == nullptr || !seen.insert(name).second) continue;
    if (name == cargo.exchange) return true;
    for (const catalog::Binding& binding : topology().BindingsTo(*exchange))
      pending.push_back(binding.source);
  }
  return false;
}

void Mirror::SetName(const std::string& queue, const std::string& there) {
  if (std::exchange(queues_[queue], there) != there) ++names_revision_;
}

void Mirror::Touch(bool is_exchange, std::string_view name) {
  if (name.empty() || name == catalog::kBridgeQueue) return;
  if (waiting_.emplace(is_exchange, name).second) agenda_.emplace_back(is_exchange, name);
}

void Mirror::KeepReplyAddress(std::string_view name) {
  if (reply_addresses_.insert_or_assign(std::string(name), link_.Now()).second)
    Touch(/*is_exchange=*/false, name);
}

void Mirror::ForgetOldReplyAddresses() {
  if (link_.Now() - weeded_at_ < std::chrono::seconds(1)) return;
  weeded_at_ = link_.Now();
  std::vector<std::pair<Instant, std::string>> by_use;
  by_use.reserve(reply_addresses_.size());
  for (const auto& [name, used_at] : reply_addresses_) by_use.emplace_back(used_at, name);
  std::ranges::sort(by_use);
  for (const auto& [used_at, name] : by_use) {
    if (reply_addresses_.size() <= kMostReplyAddresses && link_.Now() - used_at < kStandInExpiry)
      break;
    reply_addresses_.erase(name);
    Touch(/*is_exchange=*/false, name);
  }
}

void Mirror::TouchAll() {
  for (const catalog::Exchange* exchange : topology().Exchanges(vhost()))
    Touch(/*is_exchange=*/true, exchange->name);
  for (const catalog::Queue* queue : topology().Queues(vhost()))
    Touch(/*is_exchange=*/false, queue->name);
  for (const auto& [name, there] : queues_) Touch(/*is_exchange=*/false, name);
}

void Mirror::FollowChanges() {
  const bool knows_all = topology().VisitChanges(cursor_, [this](const catalog::Touched& touched) {
    if (touched.vhost == vhost() && touched.kind != catalog::Touched::Kind::kLink)
      Touch(touched.kind == catalog::Touched::Kind::kExchange, touched.name);
  });
  if (!knows_all) TouchAll();
}

uint64_t Mirror::Mark() {
  FollowChanges();
  if (!agenda_.empty() && !is_working_) link_.wake();
  return finished_ + agenda_.size();
}

void Mirror::Advance() {
  Client* client = rabbitmq_.client();
  if (client == nullptr || !link_.surroundings.clients.serving()) return;
  if (std::exchange(generation_, rabbitmq_.generation()) != rabbitmq_.generation()) {
    is_working_ = false;
    TouchAll();
    whole_at_ = finished_ + agenda_.size();
  }
  FollowChanges();
  ForgetOldReplyAddresses();
  if (is_working_ || agenda_.empty() || !retry_.IsDue()) return;

  if (client->takes_receipts() && client->cluster_name() == link_.site &&
      rabbitmq_.address().vhost == vhost())
    return retry_.OnFailure(rabbitmq_.Blame("it is this cluster, and not RabbitMQ"));
  is_working_ = true;
  const auto& [is_exchange, name] = agenda_.front();
  waiting_.erase(agenda_.front());
  Errand errand;
  is_exchange ? MirrorExchange(errand, name) : MirrorQueue(errand, name);
  client->Run(std::move(errand), lifetime_, [this](const Answer& outcome) {
    is_working_ = false;
    if (!outcome.ok()) return retry_.OnFailure(rabbitmq_.Blame(outcome.text));
    retry_.OnSuccess();
    agenda_.pop_front();
    ++finished_;
    link_.wake();
  });
}

void Mirror::MirrorExchange(Errand& errand, const std::string& name) {
  const Object object(true, name);
  const catalog::Exchange* exchange = topology().FindExchange(vhost(), name);
  if (exchange == nullptr) {
    bound_.erase(object);
    refused_.erase(object);
  }
  if (exchange == nullptr || is_frozen_ || refused_.contains(object)) return;
  if (catalog::IsReserved(name)) return MirrorBindings(errand, object, name, /*is_new=*/false);
  errand.Ask(amqp091::ExchangeDeclare{.exchange = name, .passive = true},
             [this, object](Errand& rest, const Answer& answer) {
               if (!answer.is_missing() && !rest.Check(answer)) return;
               if (answer.is_missing()) DeclareExchange(rest, object.second);
               MirrorBindings(rest, object, object.second, answer.is_missing());
             });
}

void Mirror::DeclareExchange(Errand& errand, const std::string& name) {
  const catalog::Exchange* exchange = topology().FindExchange(vhost(), name);
  if (exchange == nullptr || refused_.contains({true, name})) return;
  const amqp091::ExchangeDeclare declaration{.exchange = name,
                                             .type = exchange->type,
                                             .durable = exchange->durable,
                                             .auto_delete = exchange->auto_delete,
                                             .internal = exchange->internal,
                                             .arguments = fields::TableView(exchange->arguments)};
  errand.Ask(declaration, [this, name](Errand& rest, const Answer& answer) {
    if (!IsForGood(answer, /*is_durable=*/true)) {
      rest.Check(answer);
      return;
    }
    refused_.emplace(true, name);
    link_.NoteFailure(
        rabbitmq_.Blame(Text("it will not have exchange '", name, "': ", answer.text)));
  });
}

void Mirror::MirrorQueue(Errand& errand, const std::string& name) {
  if (reply_addresses_.contains(name)) return UseStandIn(errand, name);
  const catalog::Queue* queue = topology().FindQueue(vhost(), name);
  if (queue == nullptr) return RemoveQueue(errand, name);
  if (queue->owner() || catalog::IsReserved(name) || refused_.contains({false, name}))
    return UseStandIn(errand, name);
  errand.Ask(amqp091::QueueDeclare{.queue = name, .passive = true},
             [this, name](Errand& rest, const Answer& answer) {
               if (answer.code == ReplyCode::kResourceLocked || (answer.is_missing() && is_frozen_))
                 return UseStandIn(rest, name);
               if (answer.is_missing()) {
                 if (const catalog::Queue* still = topology().FindQueue(vhost(), name))
                   DeclareQueue(rest, *still);
               } else if (rest.Check(answer)) {
                 // Both would get each message.
                 if (HasStandIn(name)) return UseStandIn(rest, name);
                 SetName(name, name);
                 MirrorBindings(rest, {false, name}, name, /*is_new=*/false);
               }
             });
}

void Mirror::DeclareQueue(Errand& errand, const catalog::Queue& queue) {
  const fields::TableView arguments(queue.arguments());
  // One that goes by itself there must not go because it has here.
  const bool is_lasting = !queue.auto_delete() && !topology().ConfigOf(queue).has_expires_ms();
  errand.Ask(amqp091::QueueDeclare{.queue = queue.name,
                                   .durable = queue.durable(),
                                   .auto_delete = queue.auto_delete(),
                                   .arguments = arguments},
             [this, name = queue.name, is_durable = queue.durable(), is_lasting](
                 Errand& rest, const Answer& answer) {
               if (IsForGood(answer, is_durable)) {
                 refused_.emplace(false, name);
                 return UseStandIn(rest, name);
               }
               if (!rest.Check(answer)) return;
               if (is_lasting) made_queues_.insert(name);
               SetName(name, name);
               MirrorBindings(rest, {false, name}, name, /*is_new=*/true);
             });
}

void Mirror::UseStandIn(Errand& errand, const std::string& name) {
  const std::string stand_in = StandInFor(name);
  if (EndsWithClient(topology().FindQueue(vhost(), name))) fleeting_queues_.insert(name);
  if (is_frozen_) return SetName(name, stand_in);
  errand.Ask(amqp091::QueueDeclare{.queue = stand_in, .passive = true}, [this, name, stand_in](
                                                                            Errand& rest,
                                                                            const Answer& found) {
    const auto conclude = [this, name, stand_in, is_new = found.is_missing()](
                              Errand& last, const Answer& answer) {
      if (!last.Check(answer)) return;
      SetName(name, stand_in);
      MirrorBindings(last, {false, name}, stand_in, is_new);
    };
    if (!found.is_missing()) return conclude(rest, found);
    fields::Table arguments;
    const bool is_fleeting = fleeting_queues_.contains(name);
    // Its client outlasts the death of a node of RabbitMQ, and so must it.
    const bool is_replicated = is_fleeting && rabbitmq_.address_count() > 1;
    arguments.Set("x-queue-type", fields::FieldValue::String(is_replicated ? "quorum" : "classic"));
    if (is_fleeting)
      arguments.Set("x-expires", fields::FieldValue::Integer(kStandInExpiry.count()));
    rest.Ask(
        amqp091::QueueDeclare{.queue = stand_in, .durable = true, .arguments = arguments.view()},
        conclude);
  });
}

// Any other may be in use there, and its deletion here may be an operator's tidying.
void Mirror::RemoveQueue(Errand& errand, const std::string& name) {
  const auto known = queues_.extract(name);
  if (known) ++names_revision_;
  const bool was_made = made_queues_.erase(name) > 0;
  bound_.erase({false, name});
  refused_.erase({false, name});
  const bool is_fleeting = fleeting_queues_.erase(name) > 0;
  if (!known || is_frozen_ || (!was_made && known.mapped() == name)) return;
  // Whoever deleted it here may have taken it for empty.
  errand.Ask(amqp091::QueueDeclare{.queue = known.mapped(), .passive = true},
             [there = known.mapped(), is_fleeting](Errand& rest, const Answer& answer) {
               if (answer.ok() && (is_fleeting || answer.messages + answer.consumers == 0))
                 rest.Require(amqp091::QueueDelete{.queue = there});
             });
}

void Mirror::MirrorBindings(Errand& errand, const Object& object, const std::string& there,
                            bool is_new) {
  if (is_frozen_) return;
  const auto& [is_exchange, name] = object;
  std::vector<catalog::Binding> bindings;
  if (const catalog::Exchange* exchange =
          is_exchange ? topology().FindExchange(vhost(), name) : nullptr) {
    bindings = topology().BindingsTo(*exchange);
  } else if (const catalog::Queue* queue =
                 is_exchange ? nullptr : topology().FindQueue(vhost(), name)) {
    bindings = topology().BindingsTo(*queue);
  } else {
    return;
  }
  Bindings wanted;
  for (const catalog::Binding& binding : bindings) {
    // These speak of this broker.
    if (!binding.source.starts_with("amq.rabbitmq."))
      wanted.emplace(binding.source, binding.routing_key, binding.arguments);
  }

  Bound& bound = bound_[object];
  if (std::exchange(bound.generation, generation_) != generation_ || is_new) {
    for (const auto& binding : wanted) bound.bindings.erase(binding);
  }
  for (const auto& binding : wanted) {
    if (bound.bindings.contains(binding)) continue;
    const auto& [source, key, table] = binding;
    const fields::TableView arguments(table);
    const Errand::Request bind =
        is_exchange
            ? Errand::Request(amqp091::ExchangeBind{.destination = there,
                                                    .source = source,
                                                    .routing_key = key,
                                                    .arguments = arguments})
            : Errand::Request(amqp091::QueueBind{
                  .queue = there, .exchange = source, .routing_key = key, .arguments = arguments});
    const auto conclude = [this, object, binding](Errand& last, const Answer& answer) {
      const std::string& from = std::get<0>(binding);
      const bool is_hopeless = refused_.contains({true, from}) ||
                               (object.first && refused_.contains(object)) ||
                               topology().FindExchange(vhost(), from) == nullptr;
      if (answer.ok()) bound_[object].bindings.insert(binding);
      if (IsForGood(answer, /*is_durable=*/true)) {
        link_.NoteFailure(rabbitmq_.Blame(
            Text("it will not bind '", object.second, "' to '", from, "': ", answer.text)));
      } else if (!answer.is_missing() || !is_hopeless) {
        last.Check(answer);
      }
    };
    errand.Ask(bind, [this, bind, conclude, from = source](Errand& rest, const Answer& answer) {
      if (!answer.is_missing()) return conclude(rest, answer);
      DeclareExchange(rest, from);
      rest.Ask(bind, conclude);
    });
  }
  for (const auto& binding : bound.bindings) {
    const auto& [source, key, table] = binding;
    if (wanted.contains(binding)) continue;
    const fields::TableView arguments(table);
    // A binding that went with its exchange here is not one that a client has removed.
    if (topology().FindExchange(vhost(), source) == nullptr) continue;
    errand.Ask(
        is_exchange
            ? Errand::Request(amqp091::ExchangeUnbind{.destination = there,
                                                      .source = source,
                                                      .routing_key = key,
                                                      .arguments = arguments})
            : Errand::Request(amqp091::QueueUnbind{
                  .queue = there, .exchange = source, .routing_key = key, .arguments = arguments}),
        [this, object, binding](Errand& rest, const Answer& answer) {
          if (answer.is_missing() || rest.Check(answer)) bound_[object].bindings.erase(binding);
        });
  }
}

}  // namespace quorate::links
