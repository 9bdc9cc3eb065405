#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace quorate::amqp {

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
struct Error {
  // The text becomes "NOT_FOUND - <detail>", cut between two characters to fit a short string.
  Error(ReplyCode reply_code, std::string_view detail);

  // Whether the specification makes it an error of the connection, not of one channel.
  bool closes_connection() const {
    return code == ReplyCode::kConnectionForced || code >= ReplyCode::kFrameError;
  }

  bool operator==(const Error&) const = default;

  ReplyCode code;
  std::string text;
};

}  // namespace quorate::amqp
