#include "broker/amqp091/codec/reply_code.h"

#include "base/log.h"
#include "broker/fields/strings.h"

namespace quorate::amqp091 {
namespace {

ReplyCode CodeOf(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::kAccessRefused:
      return ReplyCode::kAccessRefused;
    case Error::Kind::kNotFound:
      return ReplyCode::kNotFound;
    case Error::Kind::kLocked:
      return ReplyCode::kResourceLocked;
    case Error::Kind::kPreconditionFailed:
      return ReplyCode::kPreconditionFailed;
    case Error::Kind::kMalformedMessage:
      return ReplyCode::kFrameError;
    case Error::Kind::kTooMuchHeld:
      return ReplyCode::kResourceError;
    case Error::Kind::kNotAllowed:
      return ReplyCode::kNotAllowed;
    case Error::Kind::kNotImplemented:
      return ReplyCode::kNotImplemented;
    case Error::Kind::kInternal:
      break;
  }
  return ReplyCode::kInternalError;
}

}  // namespace

std::string_view NameOf(ReplyCode code) {
  switch (code) {
    case ReplyCode::kSuccess:
      return "REPLY_SUCCESS";
    case ReplyCode::kContentTooLarge:
      return "CONTENT_TOO_LARGE";
    case ReplyCode::kNoRoute:
      return "NO_ROUTE";
    case ReplyCode::kConnectionForced:
      return "CONNECTION_FORCED";
    case ReplyCode::kAccessRefused:
      return "ACCESS_REFUSED";
    case ReplyCode::kNotFound:
      return "NOT_FOUND";
    case ReplyCode::kResourceLocked:
      return "RESOURCE_LOCKED";
    case ReplyCode::kPreconditionFailed:
      return "PRECONDITION_FAILED";
    case ReplyCode::kFrameError:
      return "FRAME_ERROR";
    case ReplyCode::kSyntaxError:
      return "SYNTAX_ERROR";
    case ReplyCode::kCommandInvalid:
      return "COMMAND_INVALID";
    case ReplyCode::kChannelError:
      return "CHANNEL_ERROR";
    case ReplyCode::kUnexpectedFrame:
      return "UNEXPECTED_FRAME";
    case ReplyCode::kResourceError:
      return "RESOURCE_ERROR";
    case ReplyCode::kNotAllowed:
      return "NOT_ALLOWED";
    case ReplyCode::kNotImplemented:
      return "NOT_IMPLEMENTED";
    case ReplyCode::kInternalError:
      break;
  }
  return "INTERNAL_ERROR";
}

Failure::Failure(ReplyCode reply_code, std::string_view detail, MethodId method)
    : code(reply_code),
      text(fields::FitShortString(Text(NameOf(reply_code), " - ", detail))),
      cause(method) {}

Failure::Failure(const Error& error, MethodId method)
    : Failure(CodeOf(error.kind), error.text, method) {}

std::string DescribeMethod(MethodId id) { return Text("method ", ClassOf(id), ".", id & 0xffff); }

Failure MalformedMethod(MethodId id) {
  return {ReplyCode::kFrameError, Text("cannot decode the arguments of ", DescribeMethod(id)), id};
}

Failure UnexpectedMethod(MethodId id) {
  return {ReplyCode::kCommandInvalid, Text("unexpected ", DescribeMethod(id)), id};
}

}  // namespace quorate::amqp091
