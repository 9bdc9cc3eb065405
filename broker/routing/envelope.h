#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "broker/message/record.h"

namespace quorate::routing {

// All that routing may look at in a message.
struct Envelope {
  std::string_view routing_key;
  // From the CC and BCC headers.
  std::span<const std::string_view> extra_keys;
  // As in a content header frame, and valid. Parsed only by an exchange that needs them.
  std::string_view properties;
  // Its x-delay header is positive.
  bool delayed = false;
  // If set, exchanges see its properties as a consumer of AMQP 0-9-1 would, in place of those
  // above.
  const message::Record* unconverted = nullptr;
  // As in its record.
  std::string_view mqtt;

  template <typename Visit>
  void ForEachKey(Visit visit) const {
    visit(routing_key);
    for (const std::string_view key : extra_keys) visit(key);
  }
};

// The names of direct reply-to.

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

// Whether it is such a name, and of this broker's making. RabbitMQ's addresses begin with a letter.
constexpr bool IsOwnReplyName(std::string_view name) {
  const std::string_view address = ReplyAddressIn(name).value_or("");
  return !address.empty() && address.front() >= '0' && address.front() <= '9';
}

// The callers that a message in the default exchange goes to, each once.
std::vector<std::string_view> ReplyAddressesOf(const Envelope& envelope);

}  // namespace quorate::routing
