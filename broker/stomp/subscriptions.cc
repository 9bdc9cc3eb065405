#include "broker/stomp/subscriptions.h"

#include <utility>

#include "base/log.h"
#include "broker/fields/strings.h"
#include "broker/stomp/codec/delivery_name.h"
#include "broker/stomp/codec/message_headers.h"
#include "broker/stomp/codec/queue_headers.h"

namespace quorate::stomp {

namespace {

// The prefixes are RabbitMQ's, and operators see them.
std::string ConsumerTagOfId(std::string_view id) { return std::string("T_").append(id); }

// Without an id, as 1.0 allows, a subscription is known by its destination.
std::string ReadConsumerTag(HeaderReader& headers) {
  const std::optional<std::string_view> id = headers.Name("id");
  if (!id) {
    const std::optional<std::string_view> destination = headers.frame().Find("destination");
    if (!destination) headers.Require("id");
    return std::string("Q_").append(destination.value_or(""));
  }
  if (id->starts_with(kTempQueuePrefix))
    headers.Refuse("id", Text("it must not begin with ", kTempQueuePrefix));
  return ConsumerTagOfId(*id);
}

std::string DescribeSubscription(std::string_view consumer_tag) {
  return Text("subscription '", fields::FitShortString(consumer_tag.substr(2)), "'");
}

}  // namespace

// Beginning.

Subscriptions::AckMode Subscriptions::ReadAckMode(HeaderReader& headers) {
  const std::string_view mode = headers.frame().Find("ack").value_or("auto");
  if (mode == "client") return AckMode::kClient;
  if (mode == "client-individual") return AckMode::kClientIndividual;
  if (mode != "auto") headers.Refuse("ack", "it must be auto, client or client-individual");
  return AckMode::kAuto;
}

void Subscriptions::Subscribe(const Frame& frame) {
  using Kind = Destination::Kind;
  HeaderReader headers(frame);
  const Destination destination = Destination::Read(headers);
  Plan plan{.subscription = {.id = std::optional<std::string>(headers.Name("id")),
                             .queue = destination.key,
                             .ack_mode = ReadAckMode(headers),
                             .is_of_topic = destination.kind == Kind::kTopic,
                             .has_plain_slashes = destination.has_plain_slashes},
            .consumer_tag = ReadConsumerTag(headers),
            .arguments = ReadConsumerArguments(headers),
            .prefetch = static_cast<uint32_t>(
                headers.Integer("prefetch-count", 0, UINT16_MAX).value_or(0))};
  std::optional<catalog::QueueDeclaration> declaration;
  if (!destination.is_queue() ||
      (destination.kind == Kind::kQueue && declared_.Find(destination.key) == nullptr))
    declaration = ReadDeclaration(headers, destination, work_.host().clients().RandomName());
  if (!work_.channel().Permits(headers.refusal())) return;
  if (subscriptions_.contains(plan.consumer_tag))
    return work_.Refuse(Text(DescribeSubscription(plan.consumer_tag), " exists already"));

  if (!declaration) return Consume(std::move(plan));
  if (!destination.is_queue())
    return DeclareAndBind(*std::move(declaration), destination, std::move(plan));
  declared_.Declare(*std::move(declaration),
                    [this, plan = std::move(plan)]() mutable { Consume(std::move(plan)); });
}

void Subscriptions::DeclareAndBind(catalog::QueueDeclaration declaration,
                                   const Destination& destination, Plan plan) {
  proto::BindingDefinition binding;
  binding.set_source(destination.exchange);
  binding.set_routing_key(destination.key);
  auto bind = [this, binding = std::move(binding),
               plan = std::move(plan)](const catalog::AdminResult& declared) mutable {
    if (!work_.channel().Permits(declared.error)) return;
    if (declared.created) new_queue_ = declared.queue;
    binding.set_destination(plan.subscription.queue = declared.queue);
    auto consume = [this, plan = std::move(plan)](const catalog::AdminResult& bound) mutable {
      if (work_.channel().Permits(bound.error)) Consume(std::move(plan));
    };
    work_.session().Bind(std::move(binding), work_.channel().Await(std::move(consume)));
  };
  work_.session().DeclareQueue(std::move(declaration), work_.channel().Await(std::move(bind)));
}

std::optional<std::string_view> Subscriptions::EnsureTempQueue(std::string_view destination) {
  Plan plan{.consumer_tag = ConsumerTagOfId(destination), .finishes_frame = false};
  if (const auto found = subscriptions_.find(plan.consumer_tag); found != subscriptions_.end())
    return found->second.queue;
  plan.subscription.id = destination;
  auto consume = [this, plan = std::move(plan)](const catalog::AdminResult& declared) mutable {
    plan.subscription.queue = declared.queue;
    if (work_.channel().Permits(declared.error)) Consume(std::move(plan));
  };
  work_.session().DeclareQueue({.exclusive = true, .auto_delete = true},
                               work_.channel().Await(std::move(consume)));
  return std::nullopt;
}

void Subscriptions::Consume(Plan plan) {
  session::Consumers& consumers = work_.channel().consumers();
  if (std::exchange(prefetch_, plan.prefetch) != plan.prefetch)
    consumers.SetPrefetch(prefetch_, session::Consumers::Scope::kEachNewConsumer, [] {});
  session::Consumer::Terms terms{.queue = plan.subscription.queue,
                                 .tag = plan.consumer_tag,
                                 .no_ack = plan.subscription.ack_mode == AckMode::kAuto,
                                 .arguments = std::move(plan.arguments)};
  consumers.Subscribe(std::move(terms), *this,
                      [this, plan = std::move(plan)](std::string_view /*tag*/) mutable {
                        new_queue_.clear();
                        plan.subscription.first_tag = last_tag_ + 1;
                        subscriptions_[plan.consumer_tag] = std::move(plan.subscription);
                        if (plan.finishes_frame) work_.Finish();
                      });
}

// Ending.

void Subscriptions::Unsubscribe(const Frame& frame) {
  HeaderReader headers(frame);
  const std::string consumer_tag = ReadConsumerTag(headers);
  const bool says_durable = SaysDurable(headers);
  if (!work_.channel().Permits(headers.refusal())) return;
  const auto found = subscriptions_.find(consumer_tag);
  if (found == subscriptions_.end())
    return work_.Refuse(Text("there is no ", DescribeSubscription(consumer_tag)));
  work_.channel().consumers().Cancel(
      consumer_tag,
      [this, consumer_tag, deletes_queue = says_durable && found->second.is_of_topic] {
        FinishUnsubscribing(consumer_tag, deletes_queue);
      });
}

void Subscriptions::FinishUnsubscribing(const std::string& consumer_tag, bool deletes_queue) {
  const Subscription ended = std::move(subscriptions_.extract(consumer_tag).mapped());
  Settle(std::vector(ended.unsettled.begin(), ended.unsettled.end()), session::Outcome::kReturned);
  if (!deletes_queue) return work_.Finish();
  work_.session().DeleteQueue(ended.queue, {},
                              work_.channel().Await([this](const catalog::AdminResult& result) {
                                if (work_.channel().Permits(result.error)) work_.Finish();
                              }));
}

void Subscriptions::OnCancelled(std::string_view consumer_tag) {
  const auto found = subscriptions_.find(consumer_tag);
  if (found == subscriptions_.end() || !work_.host().open()) return;
  work_.host().Fail({.text = Text(DescribeSubscription(consumer_tag), " has ended, since queue '",
                                  found->second.queue, "' has gone"),
                     .subscription = found->second.id});
}

void Subscriptions::DeleteAbandonedQueue() {
  if (new_queue_.empty()) return;
  work_.session().DeleteQueue(std::exchange(new_queue_, {}), {.if_unused = true},
                              work_.channel().Await());
}

// Deliveries.

void Subscriptions::OnDelivery(const session::Delivery& delivery) {
  Host& host = work_.host();
  Subscription& subscription = subscriptions_.find(delivery.consumer_tag)->second;
  const message::Record& record = delivery.record;
  const std::string name =
      DeliveryName{delivery.consumer_tag, host.session_name(), delivery.tag}.ToText();
  last_tag_ = delivery.tag;

  FrameWriter frame = host.Write("MESSAGE");
  if (subscription.id) frame.Add("subscription", *subscription.id);
  frame.Add("destination",
            DestinationOf(record.exchange, record.routing_key, subscription.has_plain_slashes));
  frame.Add("message-id", name).Add("redelivered", delivery.redelivered ? "true" : "false");
  if (subscription.ack_mode != AckMode::kAuto) {
    subscription.unsettled.insert(subscription.unsettled.end(), delivery.tag);
    if (host.version() == Version::k12) frame.Add("ack", name);
  }
  WriteProperties(delivery.properties, frame);
  frame.End(record.body);
}

Subscriptions::Subscription* Subscriptions::FindHolder(std::string_view consumer_tag,
                                                       uint64_t tag) {
  const auto found = subscriptions_.find(consumer_tag);
  return found != subscriptions_.end() && tag >= found->second.first_tag ? &found->second : nullptr;
}

std::optional<Subscriptions::Settlement> Subscriptions::Take(const Frame& frame) {
  const std::string_view header = work_.host().version() == Version::k12 ? "id" : "message-id";
  HeaderReader headers(frame);
  headers.Require(header);
  const std::string_view text = frame.Find(header).value_or("");
  const auto refuse = [&](std::string_view reason) {
    headers.Refuse(header, Text("'", fields::FitShortString(text), "' ", reason));
    work_.channel().Permits(headers.refusal());
    return std::nullopt;
  };
  const std::optional<DeliveryName> name = DeliveryName::Parse(text);
  if (!name) return refuse("names no delivery");

  Subscription* holder = name->session == work_.host().session_name()
                             ? FindHolder(name->consumer_tag, name->tag)
                             : nullptr;
  if (holder == nullptr) {
    // A handler may well outlast its subscription. Only a promise of the effect would be wrong.
    if (!frame.Find("receipt") && !frame.Find("transaction")) return Settlement();
    return refuse("went back to its queue when its subscription ended");
  }
  const auto last = holder->unsettled.find(name->tag);
  if (last == holder->unsettled.end()) return refuse("awaits no acknowledgement");
  const auto first = holder->ack_mode == AckMode::kClient ? holder->unsettled.begin() : last;
  Settlement settlement{std::string(name->consumer_tag), {first, std::next(last)}};
  CountInSlice(settlement);
  holder->unsettled.erase(first, std::next(last));
  return settlement;
}

void Subscriptions::Settle(std::span<const uint64_t> tags, session::Outcome outcome) {
  session::Consumers& consumers = work_.channel().consumers();
  for (const uint64_t tag : tags) {
    consumers.Take(tag, /*multiple=*/false, [&](const session::TagRun& run) {
      if (run.consumer != nullptr) work_.Touch(run.consumer->queue().shard);
      consumers.Settle(run, outcome);
    });
  }
}

// One short frame can name a million deliveries, and a transaction can give them back.
void Subscriptions::CountInSlice(const Settlement& settlement) {
  constexpr size_t kStepsPerTag = 8;
  work_.host().slice().CountRouting(kStepsPerTag * settlement.tags.size());
}

void Subscriptions::PutBack(const Settlement& settlement) {
  CountInSlice(settlement);
  Subscription* holder = FindHolder(settlement.consumer_tag, settlement.tags.front());
  if (holder == nullptr) return Settle(settlement.tags, session::Outcome::kReturned);
  holder->unsettled.insert(settlement.tags.begin(), settlement.tags.end());
}

}  // namespace quorate::stomp
