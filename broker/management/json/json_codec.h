#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

// All that the API needs of the JSON library, which is slow to compile.

namespace quorate::management {

// Returns an encoded AMQP field: a type letter and a value. Errors are InvalidArgument.
absl::StatusOr<std::string> JsonToField(std::string_view text);

// With its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// `null` for what is not finite.
std::string JsonNumber(double number);

}  // namespace quorate::management
