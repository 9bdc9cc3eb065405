#include "broker/server/message_assembler.h"

#include "base/log.h"
#include "broker/catalog/refusal.h"

namespace quorate::server {
namespace {

using amqp::FrameType;
using amqp::ReplyCode;

// Enough that ordinary properties need no allocation, and little for an idle channel to hold.
constexpr size_t kMaxKeptCapacity = 4096;

}  // namespace

void MessageAssembler::Start(const amqp::BasicPublish& method) {
  if (method.immediate) return context_.Fail({ReplyCode::kNotImplemented, "immediate=true"});
  head_.append(method.exchange).append(method.routing_key);
  exchange_size_ = method.exchange.size();
  routing_key_size_ = method.routing_key.size();
  mandatory_ = method.mandatory;
  expected_ = FrameType::kHeader;
}

bool MessageAssembler::Add(std::string_view payload) {
  return expected_ == FrameType::kHeader ? AddHeader(payload) : AddBody(payload);
}

bool MessageAssembler::AddHeader(std::string_view payload) {
  const auto header = amqp::ContentHeader::Parse(payload);
  if (!header) {
    context_.Fail({ReplyCode::kUnexpectedFrame, "expected a content header for class 60"});
    return false;
  }
  if (const size_t limit = context_.options().max_message_size; header->body_size > limit) {
    context_.Fail(catalog::PreconditionFailed(
        Text("message size ", header->body_size, " is larger than configured max size ", limit)));
    return false;
  }
  head_.append(header->properties);
  body_size_ = header->body_size;
  expected_ = FrameType::kBody;
  unfinished_.Set(head_.size() + body_size_);
  return context_.CheckUnfinishedBytes() && body_size_ == 0;
}

bool MessageAssembler::AddBody(std::string_view payload) {
  if (joined_body_.size() + payload.size() > body_size_) {
    context_.Fail({ReplyCode::kFrameError,
                   Text("the body is longer than the ", body_size_, " bytes of its header")});
    return false;
  }
  if (payload.size() == body_size_) {
    body_ = payload;
    return true;
  }
  joined_body_.reserve(body_size_);
  body_ = joined_body_.append(payload);
  return body_.size() == body_size_;
}

Message MessageAssembler::message() const {
  const std::string_view head = head_;
  return {.record = {.exchange = head.substr(0, exchange_size_),
                     .routing_key = head.substr(exchange_size_, routing_key_size_),
                     .properties = head.substr(exchange_size_ + routing_key_size_),
                     .body = body_},
          .mandatory = mandatory_};
}

void MessageAssembler::Clear() {
  expected_ = FrameType::kMethod;
  body_ = {};
  unfinished_.Set(0);
  for (std::string* buffer : {&head_, &joined_body_}) {
    buffer->clear();
    if (buffer->capacity() > kMaxKeptCapacity) buffer->shrink_to_fit();
  }
}

}  // namespace quorate::server
