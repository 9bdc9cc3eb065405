#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "broker/message/record.h"

namespace quorate::message {

// Whether a record that a user has supplied is a single message that any consumer can be given.
bool IsSound(const Record& record);

// A file of saved messages shows each as AMQP 0-9-1 has it. These two keep the rest of a record
// that had to be converted for that, without a second copy of its body.

// `converted` is what AsAmqp091() has made of it.
std::string PackOriginal(const Record& record, const Record& converted);
// The record again, if it is sound and still converts to that body and those properties. It lies in
// `kept`, and has no exchange or routing key.
std::optional<Record> UnpackOriginal(std::string_view packed, const Record& converted,
                                     std::string& kept);

}  // namespace quorate::message
