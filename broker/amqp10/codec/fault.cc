#include "broker/amqp10/codec/fault.h"

#include "absl/strings/escaping.h"
#include "broker/amqp10/codec/performatives.h"
#include "broker/fields/strings.h"

namespace quorate::amqp10 {

Fault Fault::Of(const Error& error) {
  switch (error.kind) {
    case Error::Kind::kAccessRefused:
      return {kUnauthorized, error.text};
    case Error::Kind::kNotFound:
      return {kNotFound, error.text};
    case Error::Kind::kLocked:
      return {kLocked, error.text};
    case Error::Kind::kPreconditionFailed:
      return {kPreconditionFailed, error.text};
    case Error::Kind::kMalformedMessage:
      return {kDecodeError, error.text};
    case Error::Kind::kTooMuchHeld:
    case Error::Kind::kNotAllowed:
      return {kLimitExceeded, error.text};
    case Error::Kind::kNotImplemented:
      return {kNotImplemented, error.text};
    case Error::Kind::kInternal:
      break;
  }
  return {kInternalError, error.text};
}

std::string Fault::Encode(bool is_brief) const {
  constexpr size_t kLongest = 2048;
  // It may quote a client's bytes.
  const std::string text =
      fields::IsUtf8(description) ? description : absl::CHexEscape(description);
  return amqp10::Encode(Condition{
      {condition}, is_brief || text.size() > kLongest ? fields::FitShortString(text) : text});
}

}  // namespace quorate::amqp10
