#pragma once

#include <string>
#include <string_view>

namespace quorate::message {

// The topics and filters of MQTT, and the routing and binding keys that stand for them.

inline constexpr std::string_view kMqttExchange = "amq.topic";

// Of a topic or a filter: each `/` becomes a dot, and each `+` a star.
std::string KeyOfTopic(std::string_view topic);
// The way back, for a binding key.
std::string FilterOfKey(std::string_view key);
// Whether the key of a topic or a filter tells it exactly.
constexpr bool FitsKey(std::string_view topic) {
  return topic.find_first_of(".*") == std::string_view::npos;
}
// `filter` is valid.
bool FilterMatches(std::string_view filter, std::string_view topic);
// What all the topics that it matches begin with.
std::string_view FixedStartOf(std::string_view filter);

}  // namespace quorate::message
