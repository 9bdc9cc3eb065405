#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "broker/amqp091/codec/methods.h"

namespace quorate::amqp091 {

enum class ReplyCode : uint16_t {
  kSuccess = 200,
  kContentTooLarge = 311,
  kNoRoute = 312,
  kConnectionForced = 320,
  kAccessRefused = 403,
  kNotFound = 404,
  kResourceLocked = 405,
  kPreconditionFailed = 406,
  kFrameError = 501,
  kSyntaxError = 502,
  kCommandInvalid = 503,
  kChannelError = 504,
  kUnexpectedFrame = 505,
  kResourceError = 506,
  kNotAllowed = 530,
  kNotImplemented = 540,
  kInternalError = 541,
};

// As the specification spells it: "NOT_FOUND".
std::string_view NameOf(ReplyCode code);

// Why a channel or a connection is closed.
struct Failure {
  // The text becomes "NOT_FOUND - <detail>", cut between two characters to fit a short string.
  Failure(ReplyCode reply_code, std::string_view detail, MethodId method = 0);
  explicit Failure(const Error& error, MethodId method = 0);

  // Whether the specification makes it an error of the connection, not of one channel.
  bool closes_connection() const {
    return code == ReplyCode::kConnectionForced || code >= ReplyCode::kFrameError;
  }

  // As a ConnectionClose or a ChannelClose, which views this.
  template <typename Close>
  Close As() const {
    return {static_cast<uint16_t>(code), text, cause};
  }

  ReplyCode code;
  std::string text;
  // The method that caused it, if one did.
  MethodId cause;
};

// "method 60.40"
std::string DescribeMethod(MethodId id);
Failure MalformedMethod(MethodId id);
Failure UnexpectedMethod(MethodId id);

}  // namespace quorate::amqp091
