#include "broker/message/original.h"

#include <functional>

#include "base/coding.h"
#include "broker/message/annotations.h"
#include "broker/message/conversion.h"
#include "broker/message/properties.h"

namespace quorate::message {

namespace {

bool HasSoundAnnotations(const Record& record) {
  const fields::TableView table(record.annotations);
  for (const auto& [name, value] : table) {
    const amqp10::Value given = amqp10::Value::Of(value.payload());
    if (!given.IsSound() || given.encoded != value.payload()) return false;
  }
  return record.annotations.size() <= kMostAnnotationBytes && table.Validate().ok();
}

}  // namespace

bool IsSound(const Record& record) {
  if (record.format == Format::kChunk || !record.mqtt.empty() ||
      !Properties::Parse(record.properties).ok() || !HasSoundAnnotations(record))
    return false;
  if (record.format == Format::kAmqp091) return true;
  const std::optional<amqp10::Sections> sections = amqp10::Sections::Split(record.body);
  return sections && !sections->FindFault();
}

// Where the converted body was cut out and its size, and then the record without it.
std::string PackOriginal(const Record& record, const Record& converted) {
  const std::string_view whole = record.body;
  const bool is_part = std::less_equal()(whole.begin(), converted.body.begin()) &&
                       std::less_equal()(converted.body.end(), whole.end());
  const size_t at = is_part ? converted.body.begin() - whole.begin() : 0;
  const size_t size = is_part ? converted.body.size() : 0;
  const std::string rest = std::string(whole.substr(0, at)).append(whole.substr(at + size));
  std::string packed;
  PutVarint(packed, at);
  PutVarint(packed, size);
  AppendRecord({.properties = record.properties,
                .body = rest,
                .format = record.format,
                .annotations = record.annotations},
               packed);
  return packed;
}

std::optional<Record> UnpackOriginal(std::string_view packed, const Record& converted,
                                     std::string& kept) {
  ByteReader reader(packed);
  const uint64_t at = reader.Varint();
  const uint64_t size = reader.Varint();
  const Record cut = ReadRecord(reader);
  if (!reader.ok() || at > cut.body.size()) return std::nullopt;
  const std::string body = std::string(cut.body).insert(at, size > 0 ? converted.body : "");
  AppendRecord({.properties = cut.properties,
                .body = body,
                .format = cut.format,
                .annotations = cut.annotations},
               kept);
  ByteReader whole(kept);
  const Record record = ReadRecord(whole);
  if (!IsSound(record)) return std::nullopt;
  ConversionScratch scratch;
  const Record again = AsAmqp091(record, scratch);
  return again.body == converted.body && again.properties == converted.properties
             ? std::optional(record)
             : std::nullopt;
}

}  // namespace quorate::message
