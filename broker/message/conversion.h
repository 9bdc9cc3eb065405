#pragma once

#include <string>
#include <string_view>

#include "broker/message/record.h"

namespace quorate::message {

// Between AMQP 0-9-1 and the messages of AMQP 1.0, which clients of the stream protocol use. The
// rules are in docs/streams.md. Neither direction can fail.

// In AMQP 1.0, a queue's address is this and its name, percent-encoded.
inline constexpr std::string_view kQueueAddressPrefix = "/queues/";

// Appends the record's message as sections of AMQP 1.0.
void AppendAsAmqp10(const Record& record, std::string& out);

// What a converted record views, beside the bytes that it came from.
struct ConversionScratch {
  std::string properties;
  std::string body;
};

// Bytes that are no message of AMQP 1.0 become the body. `routing_key` is for a message that names
// none.
Record FromAmqp10(std::string_view message, std::string_view routing_key,
                  ConversionScratch& scratch);

}  // namespace quorate::message
