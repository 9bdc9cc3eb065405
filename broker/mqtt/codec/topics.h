#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quorate::mqtt {

// What a topic or a filter may be. Both must fit a routing key.

// UTF-8 without control characters or non-characters, on which many clients hang up.
bool IsPlainText(std::string_view text);
// Each says what is wrong, or is empty.
std::string_view FindTopicFault(std::string_view topic);
std::string_view FindFilterFault(std::string_view filter);

bool IsShared(std::string_view filter);
// What follows "$share/GROUP/". Any other filter stays as it is.
std::string_view WithoutGroup(std::string_view filter);

// A valid topic for any routing key: `_` stands for what a topic cannot have.
std::string TopicOfKey(std::string_view key);

}  // namespace quorate::mqtt
