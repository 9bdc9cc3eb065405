#include "broker/mqtt/flows/queues.h"

#include <algorithm>

#include "broker/catalog/topology/topology.h"
#include "broker/message/mqtt_topics.h"
#include "broker/mqtt/codec/topics.h"
#include "broker/routing/subscriptions.h"

namespace quorate::mqtt {

namespace {

using fields::FieldValue;

constexpr std::array<uint8_t, 2> kQueueLevels{0, 1};
// A slow subscriber without a lasting session loses the oldest beyond these.
constexpr int64_t kMostCasualMessages = 10'000;
// For the queues of a session that ends with its connection, in case the node fails first.
constexpr Duration kShortestExpiry = std::chrono::seconds(1);
// The members of a group may all have been on one node, and need time to come back.
constexpr Duration kShortestShareExpiry = std::chrono::seconds(30);

// It names its type, since a quorum queue's defaults would drop what a client is slow to take.
catalog::QueueDeclaration Lasting(std::string name, Duration expiry) {
  fields::Table arguments;
  arguments.Set("x-queue-type", FieldValue::String("classic"));
  arguments.Set("x-expires", FieldValue::Integer(expiry.count()));
  return {.name = std::move(name), .durable = true, .arguments = arguments.bytes()};
}

}  // namespace

std::string Queues::NameFor(uint8_t qos) const {
  return Text(routing::kSubscriptionPrefix, host_.agreed().client_id,
              Outflow::kTags[qos > 0 ? 1 : 0]);
}

std::string Queues::NameForShare(std::string_view filter) {
  return Text(routing::kSubscriptionPrefix, filter);
}

const catalog::Queue* Queues::Find(uint8_t qos) const {
  return host_.clients().topology().FindQueue(host_.info().vhost, NameFor(qos));
}

Refusal Queues::CheckRights(bool starts_clean) const {
  const session::Rights& rights = host_.session().rights();
  for (const uint8_t qos : kQueueLevels) {
    const catalog::Queue* queue = Find(qos);
    if (queue == nullptr) continue;
    const auto resource = catalog::Resource::OfQueue(queue->vhost(), queue->name);
    if (Refusal refusal = starts_clean || queue->owner() ? rights.CheckConfigure(resource)
                                                         : rights.CheckRead(resource))
      return refusal;
  }
  return std::nullopt;
}

void Queues::Discard(bool all) {
  for (const uint8_t qos : kQueueLevels) {
    const catalog::Queue* queue = Find(qos);
    if (queue != nullptr && (all || queue->owner())) DeleteLeftover(*queue, [] {});
  }
}

// A later connection makes its own queues only after its claim, so the one seen before this
// question is none of those.
void Queues::DeleteLeftover(const catalog::Queue& queue, Task done) {
  host_.registration().Amend(
      {}, host_.channel().Await(
              [this, name = queue.name, origin = queue.origin(), done = std::move(done)](
                  Host::Status status, const proto::RegistryReply& /*reply*/) mutable {
                if (!host_.Passes(status)) return;
                host_.session().DeleteQueue(
                    name, {.left_behind = origin},
                    host_.channel().Await(
                        [this, done = std::move(done)](const catalog::AdminResult& result) mutable {
                          if (host_.Passes(result.error)) done();
                        }));
              }));
}

void Queues::Renew() {
  for (const uint8_t qos : kQueueLevels) {
    if (Find(qos) != nullptr)
      host_.session().DeclareQueue({.name = NameFor(qos), .passive = true},
                                   host_.channel().Await());
  }
}

void Queues::Resume() {
  for (const uint8_t qos : kQueueLevels) {
    const catalog::Queue* queue = Find(qos);
    if (queue == nullptr || queue->owner()) continue;
    for (const catalog::Binding& binding : host_.clients().topology().BindingsTo(*queue)) {
      if (binding.source != message::kMqttExchange) continue;
      const auto [filter, options] = SubscriptionOf(binding, qos);
      if (!IsShared(filter)) subscriptions_.Put(filter, options);
    }
    Consume(qos);
  }
}

void Queues::Declare(uint8_t qos, Callback done, bool may_discard) {
  if ((in_use_ & 1U << qos) != 0) return done(std::nullopt);
  catalog::QueueDeclaration declaration{.name = NameFor(qos), .exclusive = true};
  if (host_.agreed().is_lasting()) {
    declaration = Lasting(NameFor(qos), host_.agreed().session_expiry);
  } else if (qos == 0) {
    declaration.arguments =
        fields::Table().Set("x-max-length", FieldValue::Integer(kMostCasualMessages)).bytes();
  }
  host_.session().DeclareQueue(
      std::move(declaration),
      host_.channel().Await([this, qos, may_discard,
                             done = std::move(done)](const catalog::AdminResult& result) mutable {
        // The connection that this one displaced was still making it.
        const catalog::Queue* other =
            result.error && result.error->kind != Error::Kind::kAccessRefused ? Find(qos) : nullptr;
        if (other == nullptr || !may_discard) return done(result.error);
        if (other->durable() && host_.agreed().is_lasting()) return done(std::nullopt);
        DeleteLeftover(*other, [this, qos, done = std::move(done)]() mutable {
          Declare(qos, std::move(done), /*may_discard=*/false);
        });
      }));
}

void Queues::DeclareShare(std::string_view filter, Callback done) {
  catalog::QueueDeclaration declaration =
      Lasting(NameForShare(filter), std::max(host_.agreed().session_expiry, kShortestShareExpiry));
  const auto find = [this, name = declaration.name] {
    return host_.clients().topology().FindQueue(host_.info().vhost, name);
  };
  if (const catalog::Queue* queue = find()) declaration.arguments = queue->arguments();
  host_.session().DeclareQueue(
      std::move(declaration),
      host_.channel().Await(
          [find, done = std::move(done)](const catalog::AdminResult& result) mutable {
            // Another member has just made it, with an expiry of its own.
            const bool has_lost_race = result.error &&
                                       result.error->kind == Error::Kind::kPreconditionFailed &&
                                       find() != nullptr;
            done(has_lost_race ? std::nullopt : result.error);
          }));
}

void Queues::Consume(uint8_t qos) {
  if ((in_use_ & 1U << qos) != 0) return;
  in_use_ |= 1U << qos;
  const catalog::Queue* queue = Find(qos);
  const bool needs_receipts = qos > 0 && queue != nullptr && queue->durable();
  if (needs_receipts) outflow_.sent().set_queue(queue->ref);
  Subscribe({.queue = NameFor(qos),
             .tag = std::string(Outflow::kTags[qos]),
             .no_ack = qos == 0,
             .is_link = needs_receipts,
             .rank = host_.agreed().rank});
}

void Queues::ConsumeShare(const std::string& filter) {
  const std::string name = NameForShare(filter);
  host_.session().Bind(BindingFor(WithoutGroup(filter), {.qos = 1}, name), host_.Expect());
  SetExpiry(name, host_.agreed().session_expiry, /*only_longer=*/true);
  if (host_.channel().consumers().Find(filter) == nullptr)
    Subscribe({.queue = name, .tag = filter});
}

void Queues::Subscribe(session::Consumer::Terms terms) {
  if (host_.open())
    host_.channel().consumers().Subscribe(std::move(terms), outflow_,
                                          [](std::string_view /*tag*/) {});
}

void Queues::LeaveShare(const std::string& filter) {
  proto::RegistryCommand::Amend amend;
  amend.set_leave(filter);
  host_.registration().Amend(
      std::move(amend),
      host_.channel().Await([this, name = NameForShare(filter)](Host::Status status,
                                                                const proto::RegistryReply& reply) {
        // If that fails, it expires.
        if (host_.Passes(status) && !reply.is_still_shared())
          host_.session().DeleteQueue(name, {.if_unused = true}, host_.channel().Await());
      }));
}

void Queues::FollowExpiry() {
  const Duration expiry = host_.agreed().session_expiry;
  for (const uint8_t qos : kQueueLevels) {
    if ((in_use_ & 1U << qos) != 0)
      SetExpiry(NameFor(qos), std::max(expiry, kShortestExpiry), /*only_longer=*/false);
  }
  for (const auto& [filter, options] : subscriptions_.all()) {
    if (IsShared(filter)) SetExpiry(NameForShare(filter), expiry, /*only_longer=*/true);
  }
}

// Exclusive queues go as those of any connection do.
void Queues::EndSession() {
  for (const uint8_t qos : kQueueLevels) {
    if (const catalog::Queue* queue = Find(qos); queue != nullptr && queue->durable())
      DeleteLeftover(*queue, [] {});
  }
  for (const auto& [filter, options] : subscriptions_.all()) {
    if (IsShared(filter)) LeaveShare(filter);
  }
}

void Queues::SetExpiry(const std::string& name, Duration expiry, bool only_longer) {
  const catalog::Queue* queue = host_.clients().topology().FindQueue(host_.info().vhost, name);
  if (queue == nullptr || !queue->durable()) return;
  const auto argument = fields::TableView(queue->arguments()).Find("x-expires");
  const Duration current(argument.value_or(fields::FieldView()).AsInteger().value_or(INT64_MAX));
  if (only_longer ? current < expiry : current != expiry)
    host_.session().SetQueueExpiry(name, expiry, host_.Expect());
}

}  // namespace quorate::mqtt
