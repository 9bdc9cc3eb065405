#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "base/bytes.h"

namespace quorate::stomp {

// What the headers message-id and ack say, in RabbitMQ's form: "T_worker@@session-x@@7".
struct DeliveryName {
  static constexpr std::string_view kSeparator = "@@";

  // From the right, since the client chooses the consumer tag.
  static std::optional<DeliveryName> Parse(std::string_view text) {
    const size_t last = text.rfind(kSeparator);
    const size_t first = text.substr(0, last).rfind(kSeparator);
    DeliveryName name;
    if (first == std::string_view::npos ||
        !absl::SimpleAtoi(ToAbsl(text.substr(last + kSeparator.size())), &name.tag))
      return std::nullopt;
    name.consumer_tag = text.substr(0, first);
    name.session = text.substr(0, last).substr(first + kSeparator.size());
    return name;
  }

  std::string ToText() const {
    std::string text(consumer_tag);
    text.append(kSeparator).append(session).append(kSeparator).append(std::to_string(tag));
    return text;
  }

  std::string_view consumer_tag;
  std::string_view session;
  uint64_t tag = 0;
};

}  // namespace quorate::stomp
