#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/error.h"

namespace quorate::mqtt {

// The reason codes of MQTT 5 that the broker gives or acts on.
enum class Reason : uint8_t {
  kSuccess = 0,
  kNoMatchingSubscribers = 0x10,
  kNoSubscriptionExisted = 0x11,
  // This and all that follow are failures.
  kUnspecified = 0x80,
  kMalformedPacket = 0x81,
  kProtocolError = 0x82,
  kImplementationSpecific = 0x83,
  kUnsupportedVersion = 0x84,
  kInvalidClientId = 0x85,
  kBadCredentials = 0x86,
  kNotAuthorized = 0x87,
  kServerUnavailable = 0x88,
  kShuttingDown = 0x8b,
  kBadAuthenticationMethod = 0x8c,
  kKeepAliveTimeout = 0x8d,
  kTakenOver = 0x8e,
  kInvalidFilter = 0x8f,
  kInvalidTopic = 0x90,
  kUnknownPacketId = 0x92,
  kInvalidTopicAlias = 0x94,
  kPacketTooLarge = 0x95,
  kQuotaExceeded = 0x97,
  kAdministrativeAction = 0x98,
};

constexpr bool IsFailure(Reason reason) { return reason >= Reason::kUnspecified; }

// Why a connection is refused or closed.
struct Fault {
  static Fault Of(const Error& error) {
    switch (error.kind) {
      case Error::Kind::kAccessRefused:
        return {Reason::kNotAuthorized, error.text};
      case Error::Kind::kTooMuchHeld:
      case Error::Kind::kNotAllowed:
        return {Reason::kQuotaExceeded, error.text};
      default:
        return {Reason::kImplementationSpecific, error.text};
    }
  }

  Reason reason = Reason::kUnspecified;
  std::string text;
};

// Nothing if all is well.
using Verdict = std::optional<Fault>;

}  // namespace quorate::mqtt
