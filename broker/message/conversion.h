#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "broker/message/amqp10/sections.h"
#include "broker/message/record.h"

namespace quorate::message {

// Between AMQP 0-9-1 and the messages of AMQP 1.0, which clients of the stream protocol use too.
// The rules are in docs/amqp10.md. Neither direction can fail.

// In AMQP 1.0, a queue's address is this and its name, percent-encoded.
inline constexpr std::string_view kQueueAddressPrefix = "/queues/";
std::string AddressOfQueue(std::string_view name);

// What a converted record views, beside the bytes that it came from.
struct ConversionScratch {
  std::string properties;
  std::string body;
};

// --- From AMQP 1.0.

// The record of a message that has just been sent, without its exchange and routing key. Its
// properties are only what a PropertyReader or a stream's filter acts on, and lie in `properties`.
Record RecordOfAmqp10(std::string_view message, const amqp10::Sections& sections,
                      std::string& properties);
// The record of a stream's entry. Bytes that are no sound message become the body of one of AMQP
// 0-9-1. `routing_key` is for a message that names none.
Record RecordOfEntry(std::string_view message, std::string_view routing_key,
                     ConversionScratch& scratch);
// Any record but a chunk, as a consumer of AMQP 0-9-1 gets it.
Record AsAmqp091(const Record& record, ConversionScratch& scratch);
// The same for a stream's entry.
Record FromAmqp10(std::string_view message, std::string_view routing_key,
                  ConversionScratch& scratch);
// The entries of a map whose keys are text, as the fields of a table. What does not fit is left
// out.
std::string TableOfMap(const amqp10::Value& map);

// --- To AMQP 1.0.

// What the header of a delivery tells of those before it.
struct Acquisition {
  bool is_first = true;
  uint32_t failures = 0;
};

// Appends the start of the record's message, and returns the rest, which lies in its body.
std::string_view BeginAmqp10(const Record& record, const Acquisition& acquisition,
                             std::string& out);
// Appends all of it for a client of the stream protocol. Some of those know only a few types.
void AppendAsAmqp10(const Record& record, std::string& out);
// Appends the fields of a valid table as a map with string keys.
void AppendAsMap(std::string_view table, std::string& out);

// From 1970 to the end of 9999. Some clients fail on a date that their language lacks.
constexpr bool IsUsualTime(int64_t milliseconds) {
  return milliseconds >= 0 && milliseconds < 253'402'300'800'000;
}

}  // namespace quorate::message
