#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace quorate {

// Why the broker will not do what a client asked. Each front end turns the kind into its own code.
struct Error {
  enum class Kind : uint8_t {
    kAccessRefused,
    kNotFound,
    // The queue is exclusive to another connection.
    kLocked,
    // The request is invalid, or does not agree with what exists.
    kPreconditionFailed,
    kMalformedMessage,
    // The client has made the broker hold too much that only it can finish.
    kTooMuchHeld,
    // The client has reached a limit, or may not have what it asked for.
    kNotAllowed,
    kNotImplemented,
    kInternal,
  };

  bool operator==(const Error&) const = default;

  Kind kind = Kind::kInternal;
  // In RabbitMQ's words where it has any: some clients match on them.
  std::string text;
};

// Why a request is refused, or nothing if it is not.
using Refusal = std::optional<Error>;

inline Error PreconditionFailed(std::string_view text) {
  return {Error::Kind::kPreconditionFailed, std::string(text)};
}

}  // namespace quorate
