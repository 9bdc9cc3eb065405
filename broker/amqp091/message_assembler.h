#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "broker/amqp091/codec/frame.h"
#include "broker/amqp091/codec/methods.h"
#include "broker/amqp091/codec/reply_code.h"
#include "broker/session/producer.h"

namespace quorate::amqp091 {

// Joins a basic.publish, its content header and its body frames. A body that comes in one frame is
// not copied.
class MessageAssembler {
 public:
  explicit MessageAssembler(session::Producer& producer) : producer_(producer) {}

  // The only type of frame that the channel may get next.
  FrameType expected() const { return expected_; }

  void Start(const BasicPublish& method);
  // Takes the payload of the expected header or body frame, and returns what is wrong with it. A
  // message for which the producer has no room fails the channel there.
  std::optional<Failure> Add(std::string_view payload);

  bool is_whole() const { return is_whole_; }
  // Only then. It views the last payload, and lasts until Clear().
  session::Publication publication() const;
  void Clear();

 private:
  std::optional<Failure> AddHeader(std::string_view payload);
  std::optional<Failure> AddBody(std::string_view payload);

  session::Producer& producer_;
  FrameType expected_ = FrameType::kMethod;
  bool is_whole_ = false;
  bool mandatory_ = false;
  // The exchange, the routing key and the properties, end to end.
  std::string head_;
  size_t exchange_size_ = 0;
  size_t routing_key_size_ = 0;
  uint64_t body_size_ = 0;
  std::string joined_body_;
  std::string_view body_;
};

}  // namespace quorate::amqp091
