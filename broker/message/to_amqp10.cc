#include <algorithm>
#include <bit>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "base/bytes.h"
#include "broker/fields/strings.h"
#include "broker/message/amqp10/types.h"
#include "broker/message/conversion.h"
#include "broker/message/properties.h"

namespace quorate::message {

namespace {

using amqp10::Code;
using amqp10::Section;
using amqp10::Writer;
using fields::FieldType;

void WriteText(Writer& out, std::string_view text) {
  fields::IsUtf8(text) ? out.String(text) : out.Binary(text);
}

void WriteSeconds(Writer& out, uint64_t seconds) {
  out.Fixed(Code::kTimestamp, std::min<uint64_t>(seconds, INT64_MAX / 1000) * 1000);
}

// A table has been validated, so its nesting is bounded.
void WriteField(Writer& out, fields::FieldView value) {  // NOLINT(misc-no-recursion)
  if (const auto flag = value.AsBool()) return out.Bool(*flag);
  if (const auto seconds = value.AsTimestamp()) return WriteSeconds(out, *seconds);
  if (const auto number = value.AsInteger()) return out.Integer(*number);
  if (const auto real = value.AsDouble())
    return out.Fixed(Code::kDouble, std::bit_cast<uint64_t>(*real));
  if (value.type() == FieldType::kBytes) return out.Binary(value.payload());
  if (const auto text = value.AsString()) return WriteText(out, *text);
  if (value.type() == FieldType::kDecimal) return out.String(value.ToText());
  if (value.type() == FieldType::kVoid) return out.Null();
  out.Compound(value.AsArray() ? Code::kList32 : Code::kMap32, [&] {
    uint32_t count = 0;
    for (const fields::FieldView item : value.AsArray().value_or(fields::ArrayView(""))) {
      WriteField(out, item);
      ++count;
    }
    for (const auto& [name, item] : value.AsTable().value_or(fields::TableView())) {
      WriteText(out, name);
      WriteField(out, item);
      count += 2;
    }
    return count;
  });
}

void WriteHeader(Writer& out, const Properties& properties) {
  uint32_t ttl = 0;
  const bool expires = absl::SimpleAtoi(ToAbsl(properties.expiration.value_or("")), &ttl);
  out.Begin(Section::kHeader);
  out.Compound(Code::kList32, [&] {
    out.Bool(properties.delivery_mode == 2);
    if (!properties.priority && !expires) return 1;
    out.Fixed(Code::kUbyte, properties.priority.value_or(4));
    if (expires) out.Fixed(Code::kUint, ttl);
    return expires ? 3 : 2;
  });
}

std::string AddressOf(std::string_view queue) {
  return std::string(kQueueAddressPrefix) +
         boost::urls::encode(queue, boost::urls::unreserved_chars);
}

void WriteProperties(Writer& out, const Properties& properties) {
  const auto write = [&](std::optional<std::string_view> value,
                         void (Writer::*as)(std::string_view)) {
    value && (as == &Writer::Binary || fields::IsUtf8(*value)) ? (out.*as)(*value) : out.Null();
  };
  const auto write_id = [&](std::optional<std::string_view> id) {
    id ? WriteText(out, *id) : out.Null();
  };
  out.Begin(Section::kProperties);
  out.Compound(Code::kList32, [&] {
    write_id(properties.message_id);
    write(properties.user_id, &Writer::Binary);
    out.Null();  // to
    out.Null();  // subject
    properties.reply_to ? out.String(AddressOf(*properties.reply_to)) : out.Null();
    write_id(properties.correlation_id);
    write(properties.content_type, &Writer::Symbol);
    write(properties.content_encoding, &Writer::Symbol);
    out.Null();  // absolute-expiry-time
    properties.timestamp ? WriteSeconds(out, *properties.timestamp) : out.Null();
    write(properties.app_id, &Writer::String);
    return 11;
  });
}

bool IsApplicationProperty(const fields::TableEntry& header) {
  return !header.name.starts_with("x-") && !header.value.AsArray() && !header.value.AsTable();
}

}  // namespace

void AppendAsAmqp10(const Record& record, std::string& out) {
  const Properties properties = Properties::Parse(record.properties).value_or(Properties());
  const fields::TableView headers = properties.headers.value_or(fields::TableView());
  Writer writer(out);
  // A map may not repeat a key, and a table may.
  absl::flat_hash_set<std::string_view> keys;
  const auto is_new_key = [&](std::string_view key) {
    return fields::IsUtf8(key) && keys.insert(key).second;
  };
  bool has_application_properties = false;

  WriteHeader(writer, properties);
  writer.Begin(Section::kAnnotations);
  writer.Compound(Code::kMap32, [&] {
    const auto annotate = [&](std::string_view key, fields::FieldView value) {
      if (!is_new_key(key)) return;
      writer.Symbol(key);
      WriteField(writer, value);
    };
    annotate("x-exchange", {FieldType::kString, record.exchange});
    annotate("x-routing-key", {FieldType::kString, record.routing_key});
    if (properties.type) annotate("x-basic-type", {FieldType::kString, *properties.type});
    for (const fields::TableEntry& header : headers) {
      if (header.name.starts_with("x-")) annotate(header.name, header.value);
      has_application_properties = has_application_properties || IsApplicationProperty(header);
    }
    return 2 * keys.size();
  });
  WriteProperties(writer, properties);
  if (has_application_properties) {
    keys.clear();
    writer.Begin(Section::kApplicationProperties);
    writer.Compound(Code::kMap32, [&] {
      for (const fields::TableEntry& header : headers) {
        if (!IsApplicationProperty(header) || !is_new_key(header.name)) continue;
        writer.String(header.name);
        WriteField(writer, header.value);
      }
      return 2 * keys.size();
    });
  }
  writer.Begin(Section::kData);
  writer.Binary(record.body);
}

}  // namespace quorate::message
