#pragma once

#include <string>
#include <string_view>

#include "broker/amqp/methods.h"
#include "broker/server/channel_context.h"

namespace quorate::server {

// A channel's consumer of the pseudo-queue amq.rabbitmq.reply-to. There is at most one.
class DirectReplies final : public cluster::ReplyConsumer {
 public:
  explicit DirectReplies(ChannelContext& context) : context_(context) {}

  bool has_tag(std::string_view tag) const { return !reply_to_.empty() && tag == tag_; }
  // What servers publish their replies to; empty while there is no consumer.
  std::string_view reply_to() const { return reply_to_; }

  void Consume(const amqp::BasicConsume& method, std::string tag);
  // Does nothing if there is no consumer.
  void Stop();

  void OnReply(const queue::Record& record) override;

 private:
  ChannelContext& context_;
  std::string tag_;
  std::string reply_to_;
};

// Answers a queue.declare of the pseudo-queue, or of one caller's name in it, by which a server
// asks whether that caller is still there. Returns false if the method names neither.
bool DeclareReplyQueue(ChannelContext& context, const amqp::QueueDeclare& method);

}  // namespace quorate::server
