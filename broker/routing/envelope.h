#pragma once

#include <span>
#include <string_view>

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

  template <typename Visit>
  void ForEachKey(Visit visit) const {
    visit(routing_key);
    for (const std::string_view key : extra_keys) visit(key);
  }
};

}  // namespace quorate::routing
