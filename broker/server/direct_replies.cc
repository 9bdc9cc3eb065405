#include "broker/server/direct_replies.h"

#include <utility>

#include "base/log.h"
#include "broker/catalog/refusal.h"
#include "broker/routing/reply_names.h"

namespace quorate::server {

void DirectReplies::Consume(const amqp::BasicConsume& method, std::string tag) {
  if (!reply_to_.empty()) {
    return context_.Fail(catalog::PreconditionFailed("reply consumer already set"));
  }
  if (!method.no_ack) {
    return context_.Fail(catalog::PreconditionFailed("reply consumer cannot acknowledge"));
  }
  tag_ = std::move(tag);
  reply_to_ = Text(routing::kReplyPrefix, context_.gateway().AddReplyConsumer(this));
  context_.Reply(method.no_wait, amqp::BasicConsumeOk{tag_});
}

void DirectReplies::Stop() {
  if (const auto address = routing::ReplyAddressIn(reply_to_)) {
    context_.gateway().RemoveReplyConsumer(*address);
  }
  reply_to_.clear();
}

void DirectReplies::OnReply(const queue::Record& record) {
  if (context_.host().unwindowed_output() > kMaxOutputForReplies) return;
  context_.Count(&MessageTally::delivered_consume_auto_ack);
  context_.Send(amqp::BasicDeliver{.consumer_tag = tag_,
                                   .delivery_tag = context_.NextDeliveryTag(),
                                   .exchange = record.exchange,
                                   .routing_key = record.routing_key},
                record.properties, record.body);
}

bool DeclareReplyQueue(ChannelContext& context, const amqp::QueueDeclare& method) {
  const auto address = routing::ReplyAddressIn(method.queue);
  if (!address && method.queue != routing::kReplyQueue) return false;
  auto answer = [&context, name = std::string(method.queue), no_wait = method.no_wait](bool found) {
    if (found) return context.Reply(no_wait, amqp::QueueDeclareOk{.queue = name, .consumers = 1});
    context.Fail(catalog::NotFound(catalog::Resource::OfQueue(context.client().vhost, name)));
  };
  if (address) {
    context.gateway().FindReplyConsumer(*address, context.Await(std::move(answer)));
  } else {
    answer(true);
  }
  return true;
}

}  // namespace quorate::server
