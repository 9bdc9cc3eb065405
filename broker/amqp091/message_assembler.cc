#include "broker/amqp091/message_assembler.h"

#include "base/log.h"

namespace quorate::amqp091 {
namespace {

// Enough that ordinary properties need no allocation, and little for an idle channel to hold.
constexpr size_t kMaxKeptCapacity = 4096;

}  // namespace

void MessageAssembler::Start(const BasicPublish& method) {
  head_.append(method.exchange).append(method.routing_key);
  exchange_size_ = method.exchange.size();
  routing_key_size_ = method.routing_key.size();
  mandatory_ = method.mandatory;
  expected_ = FrameType::kHeader;
}

std::optional<Failure> MessageAssembler::Add(std::string_view payload) {
  return expected_ == FrameType::kHeader ? AddHeader(payload) : AddBody(payload);
}

std::optional<Failure> MessageAssembler::AddHeader(std::string_view payload) {
  const auto header = ContentHeader::Parse(payload);
  if (!header) {
    return Failure(ReplyCode::kUnexpectedFrame, "expected a content header for class 60",
                   BasicPublish::kId);
  }
  if (!producer_.CheckBodySize(header->body_size)) return std::nullopt;
  head_.append(header->properties);
  body_size_ = header->body_size;
  expected_ = FrameType::kBody;
  is_whole_ = producer_.Reserve(head_.size() + body_size_) && body_size_ == 0;
  return std::nullopt;
}

std::optional<Failure> MessageAssembler::AddBody(std::string_view payload) {
  if (joined_body_.size() + payload.size() > body_size_) {
    return Failure(ReplyCode::kFrameError,
                   Text("the body is longer than the ", body_size_, " bytes of its header"),
                   BasicPublish::kId);
  }
  if (payload.size() == body_size_) {
    body_ = payload;
  } else {
    joined_body_.reserve(body_size_);
    body_ = joined_body_.append(payload);
  }
  is_whole_ = body_.size() == body_size_;
  return std::nullopt;
}

session::Publication MessageAssembler::publication() const {
  const std::string_view head = head_;
  return {.record = {.exchange = head.substr(0, exchange_size_),
                     .routing_key = head.substr(exchange_size_, routing_key_size_),
                     .properties = head.substr(exchange_size_ + routing_key_size_),
                     .body = body_},
          .mandatory = mandatory_};
}

void MessageAssembler::Clear() {
  expected_ = FrameType::kMethod;
  is_whole_ = false;
  body_ = {};
  producer_.Reserve(0);
  for (std::string* buffer : {&head_, &joined_body_}) {
    buffer->clear();
    if (buffer->capacity() > kMaxKeptCapacity) buffer->shrink_to_fit();
  }
}

}  // namespace quorate::amqp091
