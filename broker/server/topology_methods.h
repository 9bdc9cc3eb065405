#pragma once

#include "broker/amqp/methods.h"
#include "broker/server/channel_context.h"

// The methods of the exchange and queue classes. Each hands its request to the TopologyAdmin, and
// the channel waits until the client has its answer.

namespace quorate::server {

void DeclareExchange(ChannelContext& context, const amqp::ExchangeDeclare& method);
void DeleteExchange(ChannelContext& context, const amqp::ExchangeDelete& method);
void BindExchange(ChannelContext& context, const amqp::ExchangeBind& method);
void UnbindExchange(ChannelContext& context, const amqp::ExchangeUnbind& method);

void DeclareQueue(ChannelContext& context, const amqp::QueueDeclare& method);
void PurgeQueue(ChannelContext& context, const amqp::QueuePurge& method);
void DeleteQueue(ChannelContext& context, const amqp::QueueDelete& method);
void BindQueue(ChannelContext& context, const amqp::QueueBind& method);
void UnbindQueue(ChannelContext& context, const amqp::QueueUnbind& method);

}  // namespace quorate::server
