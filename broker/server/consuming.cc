#include "broker/server/consuming.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/escaping.h"
#include "base/coding.h"
#include "base/log.h"
#include "broker/catalog/refusal.h"
#include "broker/routing/reply_names.h"

namespace quorate::server {
namespace {

using amqp::ReplyCode;
using catalog::PreconditionFailed;
using catalog::Resource;

std::string NewConsumerTag(cluster::Gateway& gateway) {
  std::string random;
  PutFixed(random, gateway.Random());
  PutFixed(random, gateway.Random());
  return "amq.ctag-" + absl::WebSafeBase64Escape(random);
}

}  // namespace

void Consuming::Qos(const amqp::BasicQos& method) {
  if (method.prefetch_size != 0) {
    return context_.Fail(
        {ReplyCode::kNotImplemented, Text("prefetch_size!=0 (", method.prefetch_size, ")")});
  }
  GlobalPrefetch& global = ledger_.global_prefetch;
  const bool was_limited = global.limited();
  // As in RabbitMQ, setting the limit for each consumer lifts the global one.
  global.set_limit(method.global ? method.prefetch_count : 0);
  if (!method.global) prefetch_ = method.prefetch_count;

  const bool reaches_running = !method.global && context_.client().qos_reaches_running_consumers;
  for (const auto& [tag, subscription] : ledger_.running) {
    const uint32_t current = subscription->terms().prefetch;
    const uint32_t wanted = reaches_running ? prefetch_ : current;
    if (wanted != current || was_limited != global.limited()) subscription->UpdateLimits(wanted);
  }
  context_.AfterWaits([this] { context_.Send(amqp::BasicQosOk{}); });
  context_.Wake();
}

void Consuming::Consume(const amqp::BasicConsume& method) {
  std::string tag(method.consumer_tag);
  if (tag.empty()) tag = NewConsumerTag(context_.gateway());
  if (ledger_.running.contains(tag) || replies_.has_tag(tag)) {
    return context_.Fail(
        {ReplyCode::kNotAllowed, Text("attempt to reuse consumer tag '", tag, "'")});
  }
  if (method.queue == routing::kReplyQueue) return replies_.Consume(method, std::move(tag));

  std::optional<Subscription::Terms> terms = TermsFor(method.queue, method.no_ack);
  if (!terms) return;
  if (context_.host().usage().consumer_arguments + method.arguments.bytes().size() >
      kMaxConsumerArguments) {
    return context_.Fail(
        {ReplyCode::kNotAllowed, Text("reached maximum (", kMaxConsumerArguments,
                                      " bytes) of consumers' arguments per connection")});
  }
  terms->tag = std::move(tag);
  terms->prefetch = prefetch_;
  terms->exclusive = method.exclusive;
  terms->arguments = method.arguments.bytes();
  int64_t priority = 0;
  for (const auto& [name, value] : method.arguments) {
    const std::optional<int64_t> number = value.AsInteger();
    std::string_view fault;
    if (name == "x-priority") {
      priority = number.value_or(0);
      if (!number) fault = "expected an integer";
    } else if (name == "x-consumer-timeout") {
      terms->own_timeout = Duration(number.value_or(0));
      if (number.value_or(0) <= 0) fault = "expected a positive number of milliseconds";
    } else if (name == "x-stream-offset") {
      fault = "streams are not implemented";
    }
    if (!fault.empty()) {
      return context_.Fail(PreconditionFailed(Text(
          "invalid arg '", name, "' for ",
          Resource::OfQueue(context_.client().vhost, terms->queue_name).ToText(), ": ", fault)));
    }
  }
  AddSubscription(*std::move(terms)).Consume(priority, method.no_wait);
}

void Consuming::Get(const amqp::BasicGet& method) {
  if (auto terms = TermsFor(method.queue, method.no_ack)) AddSubscription(*std::move(terms)).Get();
}

std::optional<Subscription::Terms> Consuming::TermsFor(std::string_view queue_name, bool no_ack) {
  if (context_.host().usage().consumers >= kMaxConsumers) {
    context_.Fail(
        {ReplyCode::kNotAllowed, Text("reached maximum (", kMaxConsumers,
                                      ") of consumers and unacknowledged gets per connection")});
    return std::nullopt;
  }
  const std::optional<std::string_view> name = context_.ResolveQueueName(queue_name);
  if (!name) return std::nullopt;
  const Client& client = context_.client();
  if (!context_.Permits(context_.access().CheckRead(Resource::OfQueue(client.vhost, *name)))) {
    return std::nullopt;
  }
  const auto found = context_.admin().FindQueue(client.vhost, *name, client.number);
  if (const auto* error = std::get_if<amqp::Error>(&found)) {
    context_.Fail(*error);
    return std::nullopt;
  }
  const catalog::Queue& queue = *std::get<const catalog::Queue*>(found);
  return Subscription::Terms{.queue = queue.ref, .queue_name = queue.name, .no_ack = no_ack};
}

Subscription& Consuming::AddSubscription(Subscription::Terms terms) {
  auto subscription = std::make_shared<Subscription>(context_, ledger_, std::move(terms));
  const ConsumerId id = subscription->id();
  return *subscriptions_.emplace(id, std::move(subscription)).first->second;
}

void Consuming::Cancel(const amqp::BasicCancel& method) {
  if (const auto found = ledger_.running.find(method.consumer_tag);
      found != ledger_.running.end()) {
    return found->second->Cancel(method.no_wait);
  }
  if (replies_.has_tag(method.consumer_tag)) replies_.Stop();
  context_.Reply(method.no_wait, amqp::BasicCancelOk{method.consumer_tag});
}

void Consuming::Take(uint64_t tag, bool multiple, UnackedTags::Visitor taken) {
  if (ledger_.unacked.Take(tag, multiple, taken)) return;
  context_.Fail(PreconditionFailed(Text("unknown delivery tag ", tag)));
}

void Consuming::Settle(const TagRun& run, Outcome outcome) {
  if (run.subscription == nullptr) return;
  if (outcome == proto::ShardCommand::Settle::ACKNOWLEDGED) {
    context_.Count(&MessageTally::acknowledged, run.count);
  }
  run.subscription->Settle(run, outcome);
}

void Consuming::AwaitShard(GroupId shard) {
  proto::ShardCommand command;
  command.mutable_barrier();
  context_.gateway().Call(shard, std::move(command), context_.Await());
}

void Consuming::CheckDeadlines(Instant now) {
  if (std::exchange(ledger_.withholding, false)) {
    for (const auto& [tag, subscription] : ledger_.running) subscription->ReopenWindow();
  }
  if (now < ledger_.unacked.earliest_deadline()) return;
  timeout_due_ = true;
  context_.Wake();
}

void Consuming::CheckRights() {
  for (const auto& [id, subscription] : subscriptions_) {
    if (!subscription->consuming()) continue;
    if (auto refusal = context_.access().CheckRead(subscription->resource())) {
      return context_.FailUnprompted(*std::move(refusal));
    }
  }
}

bool Consuming::ConsumesFrom(QueueRef queue) const {
  return std::ranges::any_of(
      ledger_.running, [&](const auto& entry) { return entry.second->terms().queue == queue; });
}

void Consuming::Describe(proto::ChannelReport& report) const {
  report.set_prefetch(prefetch_);
  report.set_global_prefetch(ledger_.global_prefetch.limit());
  report.set_unacknowledged(ledger_.unacked.CountTags());
  for (const auto& [tag, subscription] : ledger_.running) {
    subscription->Describe(*report.add_consumers());
  }
}

void Consuming::Advance() {
  if (released_) return;
  // While the channel waits, a reply may be on its way to any subscription.
  if (!context_.waiting()) {
    DestroyFinished();
    if (std::exchange(timeout_due_, false)) TimeOut();
  }
  if (!ledger_.global_prefetch.limited()) return;
  for (const auto& [consumer, credit] : ledger_.global_prefetch.Lend()) {
    subscriptions_.at(consumer)->Lend(credit);
  }
}

void Consuming::DestroyFinished() {
  for (const ConsumerId id : std::exchange(ledger_.finished, {})) {
    const auto node = subscriptions_.extract(id);
    if (!node.mapped()->gone()) settling_shards_.insert(node.mapped()->terms().queue.shard);
  }
}

void Consuming::TimeOut() {
  ledger_.unacked.Expire(context_.host().HeardTime(), [this](const TagRun& run) {
    Subscription& subscription = *run.subscription;
    // First, or the messages would come straight back.
    if (subscription.running()) {
      const std::string reason =
          Text("consumer '", subscription.terms().tag, "' of ", subscription.resource().ToText(),
               " timed out waiting for a delivery acknowledgement. Timeout used: ",
               subscription.timeout().value_or(Duration()).count(), " ms");
      LogWarning("connection ", context_.client().name, ": ", reason);
      subscription.Evict();
      if (!context_.client().understands_cancel)
        context_.FailUnprompted(PreconditionFailed(reason));
    }
    subscription.Settle(run, proto::ShardCommand::Settle::RETURNED);
  });
}

void Consuming::Release() {
  released_ = true;
  replies_.Stop();
  // Deliveries that need no acknowledgement and fit the socket are not to be requeued.
  context_.host().Flush();
  DestroyFinished();
  for (const auto& [id, subscription] : subscriptions_) subscription->Release();
  for (const GroupId shard : settling_shards_) AwaitShard(shard);
}

}  // namespace quorate::server
