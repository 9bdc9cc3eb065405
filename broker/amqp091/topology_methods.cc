// The methods of the exchange and queue classes. Each hands its request to the session, and the
// channel waits until the client has its answer.

#include <type_traits>
#include <utility>

#include "broker/amqp091/open_channel.h"

namespace quorate::amqp091 {
namespace {

proto::BindingDefinition Binding(std::string_view source, std::string_view destination,
                                 std::string_view routing_key, fields::TableView arguments) {
  proto::BindingDefinition binding;
  binding.set_source(std::string(source));
  binding.set_destination(std::string(destination));
  binding.set_routing_key(std::string(routing_key));
  binding.set_arguments(std::string(arguments.bytes()));
  return binding;
}

template <typename Method>
proto::BindingDefinition ExchangeBinding(const Method& method) {
  proto::BindingDefinition binding =
      Binding(method.source, method.destination, method.routing_key, method.arguments);
  binding.set_to_exchange(true);
  return binding;
}

}  // namespace

template <typename Ok>
session::Session::Callback OpenChannel::Answer(bool no_wait) {
  return work_.Await([this, no_wait](const catalog::AdminResult& result) {
    if (!work_.Permits(result.error)) return;
    Ok ok;
    if constexpr (requires { ok.messages; }) ok.messages = Saturate(result.messages);
    if constexpr (std::is_same_v<Ok, QueueDeclareOk>) {
      ok.queue = result.queue;
      ok.consumers = Saturate(result.consumers);
      if (!session::Session::IsReplyQueue(result.queue)) last_declared_queue_ = result.queue;
    }
    Reply(no_wait, ok);
  });
}

std::optional<std::string_view> OpenChannel::ResolveQueueName(std::string_view name) {
  if (!name.empty()) return name;
  if (!last_declared_queue_.empty()) return last_declared_queue_;
  Fail(ReplyCode::kNotFound, "no previously declared queue");
  return std::nullopt;
}

template <typename Method>
std::optional<proto::BindingDefinition> OpenChannel::QueueBinding(const Method& method) {
  const std::optional<std::string_view> queue = ResolveQueueName(method.queue);
  if (!queue) return std::nullopt;
  const bool key_is_name = method.queue.empty() && method.routing_key.empty();
  return Binding(method.exchange, *queue, key_is_name ? *queue : method.routing_key,
                 method.arguments);
}

void OpenChannel::On(const ExchangeDeclare& method) {
  proto::ExchangeDefinition definition;
  definition.set_name(std::string(method.exchange));
  definition.set_type(std::string(method.type));
  definition.set_durable(method.durable);
  definition.set_auto_delete(method.auto_delete);
  definition.set_internal(method.internal);
  definition.set_arguments(std::string(method.arguments.bytes()));
  host_.session().DeclareExchange(std::move(definition), method.passive,
                                  Answer<ExchangeDeclareOk>(method.no_wait));
}

void OpenChannel::On(const ExchangeDelete& method) {
  host_.session().DeleteExchange(method.exchange, method.if_unused,
                                 Answer<ExchangeDeleteOk>(method.no_wait));
}

void OpenChannel::On(const ExchangeBind& method) {
  host_.session().Bind(ExchangeBinding(method), Answer<ExchangeBindOk>(method.no_wait));
}

void OpenChannel::On(const ExchangeUnbind& method) {
  host_.session().Unbind(ExchangeBinding(method), Answer<ExchangeUnbindOk>(method.no_wait));
}

void OpenChannel::On(const QueueDeclare& method) {
  session::Session::Callback answer = Answer<QueueDeclareOk>(method.no_wait);
  if (session::Session::IsReplyQueue(method.queue)) {
    return host_.session().FindReplyQueue(method.queue, std::move(answer));
  }
  host_.session().DeclareQueue({.name = std::string(method.queue),
                                .passive = method.passive,
                                .durable = method.durable,
                                .exclusive = method.exclusive,
                                .auto_delete = method.auto_delete,
                                .arguments = std::string(method.arguments.bytes())},
                               std::move(answer));
}

void OpenChannel::On(const QueuePurge& method) {
  if (const std::optional<std::string_view> queue = ResolveQueueName(method.queue)) {
    host_.session().PurgeQueue(*queue, /*seen=*/std::nullopt, Answer<QueuePurgeOk>(method.no_wait));
  }
}

void OpenChannel::On(const QueueDelete& method) {
  if (const std::optional<std::string_view> queue = ResolveQueueName(method.queue)) {
    host_.session().DeleteQueue(*queue,
                                {.if_unused = method.if_unused, .if_empty = method.if_empty},
                                Answer<QueueDeleteOk>(method.no_wait));
  }
}

void OpenChannel::On(const QueueBind& method) {
  if (std::optional<proto::BindingDefinition> binding = QueueBinding(method)) {
    host_.session().Bind(*std::move(binding), Answer<QueueBindOk>(method.no_wait));
  }
}

void OpenChannel::On(const QueueUnbind& method) {
  if (std::optional<proto::BindingDefinition> binding = QueueBinding(method)) {
    host_.session().Unbind(*std::move(binding), Answer<QueueUnbindOk>(/*no_wait=*/false));
  }
}

}  // namespace quorate::amqp091
