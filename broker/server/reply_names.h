#pragma once

#include <optional>
#include <string_view>

// The names of direct reply-to.

namespace quorate::server {

// A caller consumes from this, and names it in the reply-to property of its requests.
inline constexpr std::string_view kReplyQueue = "amq.rabbitmq.reply-to";
// Servers find this there instead, followed by the caller's address.
inline constexpr std::string_view kReplyPrefix = "amq.rabbitmq.reply-to.";

constexpr std::optional<std::string_view> ReplyAddressIn(std::string_view name) {
  if (!name.starts_with(kReplyPrefix)) return std::nullopt;
  return name.substr(kReplyPrefix.size());
}

}  // namespace quorate::server
