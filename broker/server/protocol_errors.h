#pragma once

#include <string>

#include "base/log.h"
#include "broker/amqp/error.h"
#include "broker/amqp/methods.h"

// Errors that both connections and channels raise.

namespace quorate::server {

// "method 60.40"
inline std::string DescribeMethod(amqp::MethodId id) {
  return Text("method ", amqp::ClassOf(id), ".", id & 0xffff);
}

inline amqp::Error MalformedMethod(amqp::MethodId id) {
  return {amqp::ReplyCode::kFrameError,
          Text("cannot decode the arguments of ", DescribeMethod(id))};
}

inline amqp::Error UnexpectedMethod(amqp::MethodId id) {
  return {amqp::ReplyCode::kCommandInvalid, Text("unexpected ", DescribeMethod(id))};
}

// An error, and the method that caused it, if one did.
struct Failure {
  // As a ConnectionClose or a ChannelClose, which views this.
  template <typename Close>
  Close As() const {
    return {static_cast<uint16_t>(error.code), error.text, cause};
  }

  amqp::Error error;
  amqp::MethodId cause = 0;
};

}  // namespace quorate::server
