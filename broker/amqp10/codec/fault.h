#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace quorate::amqp10 {

// Why the broker ends a link, a session or a connection, or rejects a message.
struct Fault {
  static constexpr std::string_view kInternalError = "amqp:internal-error";
  static constexpr std::string_view kNotFound = "amqp:not-found";
  static constexpr std::string_view kUnauthorized = "amqp:unauthorized-access";
  static constexpr std::string_view kDecodeError = "amqp:decode-error";
  static constexpr std::string_view kLimitExceeded = "amqp:resource-limit-exceeded";
  static constexpr std::string_view kNotAllowed = "amqp:not-allowed";
  static constexpr std::string_view kInvalidField = "amqp:invalid-field";
  static constexpr std::string_view kNotImplemented = "amqp:not-implemented";
  static constexpr std::string_view kLocked = "amqp:resource-locked";
  static constexpr std::string_view kPreconditionFailed = "amqp:precondition-failed";
  static constexpr std::string_view kDeleted = "amqp:resource-deleted";
  static constexpr std::string_view kIllegalState = "amqp:illegal-state";
  static constexpr std::string_view kFrameTooSmall = "amqp:frame-size-too-small";
  static constexpr std::string_view kForced = "amqp:connection:forced";
  static constexpr std::string_view kFramingError = "amqp:connection:framing-error";
  static constexpr std::string_view kHandleInUse = "amqp:session:handle-in-use";
  static constexpr std::string_view kUnattachedHandle = "amqp:session:unattached-handle";
  static constexpr std::string_view kMessageTooLarge = "amqp:link:message-size-exceeded";

  static Fault Of(const Error& error);

  // As an error. If it `is_brief`, it fits the smallest frame.
  std::string Encode(bool is_brief) const;

  std::string_view condition;
  std::string description;
};

}  // namespace quorate::amqp10
