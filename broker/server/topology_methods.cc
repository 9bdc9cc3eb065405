#include "broker/server/topology_methods.h"

#include <algorithm>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "broker/server/direct_replies.h"

namespace quorate::server {
namespace {

using catalog::Resource;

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

template <typename Ok>
void ChangeBinding(ChannelContext& context, std::optional<proto::BindingDefinition> binding,
                   decltype(&cluster::TopologyAdmin::Bind) change, bool no_wait) {
  if (!binding || !context.Permits(context.access().CheckBinding(*binding))) return;
  (context.admin().*change)(*std::move(binding), context.client().number,
                            Answer<Ok>(context, no_wait));
}

// RabbitMQ asks for the rights to a dead-letter or an alternate exchange only of the user who
// creates the queue or exchange. For anyone else the declaration becomes passive, so that it can
// create nothing even if a deletion overtakes it.
//
// Returns whether it is passive, or fails the channel and returns nothing.
std::optional<bool> PermitDeclaration(ChannelContext& context, const Resource& resource,
                                      catalog::Refusal refusal, bool exists) {
  if (!refusal) return false;
  if (exists && !context.access().CheckConfigure(resource)) return true;
  context.Fail(*std::move(refusal));
  return std::nullopt;
}

// A passive declaration needs no right to its subject, only one to the virtual host.
std::optional<bool> PermitPassive(ChannelContext& context, const Resource& resource) {
  const Access& access = context.access();
  if (access.MayEnter() || context.Permits(access.CheckConfigure(resource))) return true;
  return std::nullopt;
}

}  // namespace

void DeclareExchange(ChannelContext& context, const amqp::ExchangeDeclare& method) {
  const Access& access = context.access();
  const Resource exchange = Resource::OfExchange(access.vhost(), method.exchange);
  const std::optional<bool> passive =
      method.passive
          ? PermitPassive(context, exchange)
          : PermitDeclaration(
                context, exchange, access.CheckDeclareExchange(method.exchange, method.arguments),
                access.topology().FindExchange(access.vhost(), method.exchange) != nullptr);
  if (!passive) return;
  proto::ExchangeDefinition definition;
  definition.set_vhost(context.client().vhost);
  definition.set_name(std::string(method.exchange));
  definition.set_type(std::string(method.type));
  definition.set_durable(method.durable);
  definition.set_auto_delete(method.auto_delete);
  definition.set_internal(method.internal);
  definition.set_arguments(std::string(method.arguments.bytes()));
  context.admin().DeclareExchange(std::move(definition), *passive,
                                  Answer<amqp::ExchangeDeclareOk>(context, method.no_wait));
}

void DeleteExchange(ChannelContext& context, const amqp::ExchangeDelete& method) {
  const Resource exchange = Resource::OfExchange(context.client().vhost, method.exchange);
  if (!context.Permits(context.access().CheckConfigure(exchange))) return;
  context.admin().DeleteExchange(context.client().vhost, method.exchange, method.if_unused,
                                 Answer<amqp::ExchangeDeleteOk>(context, method.no_wait));
}

void BindExchange(ChannelContext& context, const amqp::ExchangeBind& method) {
  ChangeBinding<amqp::ExchangeBindOk>(context, ExchangeBinding(context, method),
                                      &cluster::TopologyAdmin::Bind, method.no_wait);
}

void UnbindExchange(ChannelContext& context, const amqp::ExchangeUnbind& method) {
  ChangeBinding<amqp::ExchangeUnbindOk>(context, ExchangeBinding(context, method),
                                        &cluster::TopologyAdmin::Unbind, method.no_wait);
}

void DeclareQueue(ChannelContext& context, const amqp::QueueDeclare& method) {
  if (DeclareReplyQueue(context, method)) return;
  const Access& access = context.access();
  const Resource queue = Resource::OfQueue(access.vhost(), method.queue);
  const std::optional<bool> passive =
      method.passive ? PermitPassive(context, queue)
                     : PermitDeclaration(
                           context, queue, access.CheckDeclareQueue(method.queue, method.arguments),
                           access.topology().FindQueue(access.vhost(), method.queue) != nullptr);
  if (!passive) return;
  if (!method.passive) ++context.vhost_tally().queues_declared;
  context.admin().DeclareQueue({.vhost = context.client().vhost,
                                .name = std::string(method.queue),
                                .passive = *passive,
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
  const Resource resource = Resource::OfQueue(context.client().vhost, *queue);
  if (!context.Permits(context.access().CheckRead(resource))) return;
  context.admin().PurgeQueue(context.client().vhost, *queue, context.client().number,
                             Answer<amqp::QueuePurgeOk>(context, method.no_wait));
}

void DeleteQueue(ChannelContext& context, const amqp::QueueDelete& method) {
  const std::optional<std::string_view> queue = context.ResolveQueueName(method.queue);
  if (!queue) return;
  const Resource resource = Resource::OfQueue(context.client().vhost, *queue);
  if (!context.Permits(context.access().CheckConfigure(resource))) return;
  context.admin().DeleteQueue(
      context.client().vhost, *queue, {.if_unused = method.if_unused, .if_empty = method.if_empty},
      context.client().number, Answer<amqp::QueueDeleteOk>(context, method.no_wait));
}

void BindQueue(ChannelContext& context, const amqp::QueueBind& method) {
  ChangeBinding<amqp::QueueBindOk>(context, QueueBinding(context, method),
                                   &cluster::TopologyAdmin::Bind, method.no_wait);
}

void UnbindQueue(ChannelContext& context, const amqp::QueueUnbind& method) {
  ChangeBinding<amqp::QueueUnbindOk>(context, QueueBinding(context, method),
                                     &cluster::TopologyAdmin::Unbind, /*no_wait=*/false);
}

}  // namespace quorate::server
