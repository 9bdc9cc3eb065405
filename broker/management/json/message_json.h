#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "broker/management/json/json_input.h"
#include "broker/management/json/json_writer.h"
#include "broker/message/record.h"

// Messages as JSON.

namespace quorate::management {

// Encodes the member `properties`, which must fit a frame of `frame_max` bytes. Faults are left in
// `message`.
std::string ReadProperties(JsonObject& message, size_t frame_max);

// These write members into an open object.
void WriteProperties(JsonWriter& out, std::string_view encoded);
// `payload` and `payload_encoding`: a string if it is UTF-8, and otherwise base64.
void WritePayload(JsonWriter& out, std::string_view payload, bool always_base64);
// The same for the start of a body, with its size.
void WritePayloadStart(JsonWriter& out, std::string_view start, size_t whole_size,
                       bool always_base64);

// A message in a file. JSON cannot tell all of AMQP's types apart, so its properties are there
// twice: to be read, and as they were sent. The second counts unless the first has been edited.
// So does the rest of a message of AMQP 1.0.
void WriteSavedMessage(JsonWriter& out, const message::Record& original);

struct SavedMessage {
  std::string exchange;
  std::string routing_key;
  std::string properties;
  std::string body;
  // For message::UnpackOriginal(), or empty.
  std::string original;
};

absl::StatusOr<SavedMessage> ReadSavedMessage(fields::FieldView given, size_t frame_max);

}  // namespace quorate::management
