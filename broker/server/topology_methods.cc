#include "broker/server/topology_methods.h"

#include <algorithm>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "broker/server/direct_replies.h"

namespace quorate::server {
namespace {

uint32_t Saturate(uint64_t count) {
  return static_cast<uint32_t>(std::min<uint64_t>(count, UINT32_MAX));
}

// The callback that answers with `Ok`, or with the error.
template <typename Ok>
cluster::TopologyAdmin::Callback Answer(ChannelContext& context, bool no_wait) {
  return context.Await([&context, no_wait](const cluster::AdminResult& result) {
    if (result.error) return context.Fail(*result.error);
    Ok ok;
    if constexpr (requires { ok.messages; }) ok.messages = Saturate(result.messages);
    if constexpr (std::is_same_v<Ok, amqp::QueueDeclareOk>) {
      ok.queue = result.queue;
      ok.consumers = Saturate(result.consumers);
      context.set_last_declared_queue(result.queue);
    }
    context.Reply(no_wait, ok);
  });
}

proto::BindingDefinition Binding(const ChannelContext& context, std::string_view source,
                                 std::string_view destination, std::string_view routing_key,
                                 amqp::TableView arguments) {
  proto::BindingDefinition binding;
  binding.set_vhost(context.client().vhost);
  binding.set_source(std::string(source));
  binding.set_destination(std::string(destination));
  binding.set_routing_key(std::string(routing_key));
  binding.set_arguments(std::string(arguments.bytes()));
  return binding;
}

template <typename Method>
proto::BindingDefinition ExchangeBinding(const ChannelContext& context, const Method& method) {
  proto::BindingDefinition binding =
      Binding(context, method.source, method.destination, method.routing_key, method.arguments);
  binding.set_to_exchange(true);
  return binding;
}

// Fails the channel if it returns nothing.
template <typename Method>
std::optional<proto::BindingDefinition> QueueBinding(ChannelContext& context,
                                                     const Method& method) {
  const std::optional<std::string_view> queue = context.ResolveQueueName(method.queue);
  if (!queue) return std::nullopt;
  const bool key_is_name = method.queue.empty() && method.routing_key.empty();
  return Binding(context, method.exchange, *queue, key_is_name ? *queue : method.routing_key,
                 method.arguments);
}

}  // namespace

void DeclareExchange(ChannelContext& context, const amqp::ExchangeDeclare& method) {
  proto::ExchangeDefinition definition;
  definition.set_vhost(context.client().vhost);
  definition.set_name(std::string(method.exchange));
  definition.set_type(std::string(method.type));
  definition.set_durable(method.durable);
  definition.set_auto_delete(method.auto_delete);
  definition.set_internal(method.internal);
  definition.set_arguments(std::string(method.arguments.bytes()));
  context.admin().DeclareExchange(std::move(definition), method.passive,
                                  Answer<amqp::ExchangeDeclareOk>(context, method.no_wait));
}

void DeleteExchange(ChannelContext& context, const amqp::ExchangeDelete& method) {
  context.admin().DeleteExchange(context.client().vhost, method.exchange, method.if_unused,
                                 Answer<amqp::ExchangeDeleteOk>(context, method.no_wait));
}

void BindExchange(ChannelContext& context, const amqp::ExchangeBind& method) {
  context.admin().Bind(ExchangeBinding(context, method), context.client().number,
                       Answer<amqp::ExchangeBindOk>(context, method.no_wait));
}

void UnbindExchange(ChannelContext& context, const amqp::ExchangeUnbind& method) {
  context.admin().Unbind(ExchangeBinding(context, method), context.client().number,
                         Answer<amqp::ExchangeUnbindOk>(context, method.no_wait));
}

void DeclareQueue(ChannelContext& context, const amqp::QueueDeclare& method) {
  if (DeclareReplyQueue(context, method)) return;
  context.admin().DeclareQueue({.vhost = context.client().vhost,
                                .name = std::string(method.queue),
                                .passive = method.passive,
                                .durable = method.durable,
                                .exclusive = method.exclusive,
                                .auto_delete = method.auto_delete,
                                .arguments = std::string(method.arguments.bytes())},
                               context.client().number,
                               Answer<amqp::QueueDeclareOk>(context, method.no_wait));
}

void PurgeQueue(ChannelContext& context, const amqp::QueuePurge& method) {
  const std::optional<std::string_view> queue = context.ResolveQueueName(method.queue);
  if (!queue) return;
  context.admin().PurgeQueue(context.client().vhost, *queue, context.client().number,
                             Answer<amqp::QueuePurgeOk>(context, method.no_wait));
}

void DeleteQueue(ChannelContext& context, const amqp::QueueDelete& method) {
  const std::optional<std::string_view> queue = context.ResolveQueueName(method.queue);
  if (!queue) return;
  context.admin().DeleteQueue(
      context.client().vhost, *queue, {.if_unused = method.if_unused, .if_empty = method.if_empty},
      context.client().number, Answer<amqp::QueueDeleteOk>(context, method.no_wait));
}

void BindQueue(ChannelContext& context, const amqp::QueueBind& method) {
  std::optional<proto::BindingDefinition> binding = QueueBinding(context, method);
  if (!binding) return;
  context.admin().Bind(*std::move(binding), context.client().number,
                       Answer<amqp::QueueBindOk>(context, method.no_wait));
}

void UnbindQueue(ChannelContext& context, const amqp::QueueUnbind& method) {
  std::optional<proto::BindingDefinition> binding = QueueBinding(context, method);
  if (!binding) return;
  context.admin().Unbind(*std::move(binding), context.client().number,
                         Answer<amqp::QueueUnbindOk>(context, /*no_wait=*/false));
}

}  // namespace quorate::server
