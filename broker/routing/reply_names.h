#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "broker/routing/envelope.h"

// The names of direct reply-to.

namespace quorate::routing {

// A caller consumes from this, and names it in the reply-to property of its requests.
inline constexpr std::string_view kReplyQueue = "amq.rabbitmq.reply-to";
// Servers find this there instead, followed by the caller's address.
inline constexpr std::string_view kReplyPrefix = "amq.rabbitmq.reply-to.";

// Each is sent a copy at once, so a message may name no more.
inline constexpr size_t kMostReplyAddresses = 16;

constexpr std::optional<std::string_view> ReplyAddressIn(std::string_view name) {
  if (!name.starts_with(kReplyPrefix)) return std::nullopt;
  return name.substr(kReplyPrefix.size());
}

// The callers that a message in the default exchange goes to, each once.
std::vector<std::string_view> ReplyAddressesOf(const Envelope& envelope);

}  // namespace quorate::routing
