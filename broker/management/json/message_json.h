#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "broker/management/json/json_input.h"
#include "broker/management/json/json_writer.h"

// Messages as JSON.

namespace quorate::management {

// Encodes the member `properties`, which must fit a frame of `frame_max` bytes. Faults are left in
// `message`.
std::string ReadProperties(JsonObject& message, size_t frame_max);

// These write members into an open object.
void WriteProperties(JsonWriter& out, std::string_view encoded);
// `payload` and `payload_encoding`: a string if it is UTF-8, and otherwise base64.
void WritePayload(JsonWriter& out, std::string_view payload, bool always_base64);

}  // namespace quorate::management
