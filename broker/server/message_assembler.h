#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "broker/amqp/frame.h"
#include "broker/amqp/methods.h"
#include "broker/server/channel_context.h"
#include "broker/server/message_router.h"

namespace quorate::server {

// Joins a basic.publish, its content header and its body frames. A body that comes in one frame is
// not copied.
class MessageAssembler {
 public:
  explicit MessageAssembler(ChannelContext& context)
      : context_(context), unfinished_(context.host().usage().unfinished) {}

  // The only type of frame that the channel may get next.
  amqp::FrameType expected() const { return expected_; }

  void Start(const amqp::BasicPublish& method);
  // Takes the payload of the expected header or body frame. Returns whether that ends the message.
  bool Add(std::string_view payload);
  // The message that has just ended. It views the last payload, and lasts until Clear().
  Message message() const;
  void Clear();

 private:
  bool AddHeader(std::string_view payload);
  bool AddBody(std::string_view payload);

  ChannelContext& context_;
  amqp::FrameType expected_ = amqp::FrameType::kMethod;
  bool mandatory_ = false;
  // The exchange, the routing key and the properties, end to end.
  std::string head_;
  size_t exchange_size_ = 0;
  size_t routing_key_size_ = 0;
  uint64_t body_size_ = 0;
  std::string joined_body_;
  std::string_view body_;
  Share unfinished_;
};

}  // namespace quorate::server
