#include <array>
#include <boost/url/pct_string_view.hpp>

#include "absl/strings/escaping.h"
#include "base/bytes.h"
#include "base/log.h"
#include "broker/fields/strings.h"
#include "broker/message/amqp10/types.h"
#include "broker/message/conversion.h"
#include "broker/message/properties.h"

namespace quorate::message {

namespace {

using amqp10::Value;
using fields::FieldValue;

// What a frame of the usual size can bring. Later headers are left out.
constexpr size_t kMostHeaderBytes = 120 << 10;
// With those bytes, these bound the work for one message.
constexpr uint32_t kMostValues = 32768;
constexpr int kDeepestValue = 16;

// From 1970 to the end of 9999.
bool IsUsualTime(int64_t milliseconds) {
  return milliseconds >= 0 && milliseconds < 253'402'300'800'000;
}

std::string UuidText(std::string_view bytes) {
  std::string text = absl::BytesToHexString(ToAbsl(bytes));
  for (const size_t position : {20, 16, 12, 8}) text.insert(position, "-");
  return "urn:uuid:" + text;
}

// Gathers the headers of one message.
class HeaderCollector {
 public:
  fields::TableView view() const { return fields::TableView(bytes_); }

  void Add(std::string_view name, const Value& value) {
    const size_t before = bytes_.size();
    if (!AddEntry(name, value, /*depth=*/0) || bytes_.size() > kMostHeaderBytes)
      bytes_.resize(before);
  }

  // Calls `visit` with the key and the value of each entry whose key is text.
  template <typename Visit>
  void VisitMap(const Value& map, Visit visit) {  // NOLINT(misc-no-recursion)
    for (ByteReader reader(map.is_map() ? map.payload : ""); !reader.empty() && values_left_ > 0;) {
      --values_left_;
      const std::optional<std::string_view> key = Value::Read(reader).AsText();
      const Value value = Value::Read(reader);
      if (reader.ok() && key) visit(*key, value);
    }
  }

 private:
  // These two return false if it has no counterpart, and may then have added a part of it.
  bool AddEntry(std::string_view name, const Value& value,
                int depth) {  // NOLINT(misc-no-recursion)
    if (name.size() > fields::kMaxShortString || !fields::IsUtf8(name)) return false;
    fields::PutShortString(bytes_, name);
    return AddValue(value, depth);
  }

  bool AddValue(const Value& value, int depth) {  // NOLINT(misc-no-recursion)
    if (bytes_.size() + value.payload.size() > kMostHeaderBytes) return false;
    if (!value.is_list() && !value.is_map() && !value.is_array()) {
      AddScalar(value);
      return true;
    }
    if (depth == kDeepestValue) return false;

    bytes_.push_back(
        static_cast<char>(value.is_map() ? fields::FieldType::kTable : fields::FieldType::kArray));
    const size_t start = bytes_.size();
    bytes_.append(sizeof(uint32_t), '\0');
    bool fits = true;
    VisitMap(value, [&](std::string_view key, const Value& item) {  // NOLINT(misc-no-recursion)
      fits = fits && AddEntry(key, item, depth + 1);
    });
    ByteReader reader(value.payload);
    const auto code = static_cast<amqp10::Code>(value.is_array() ? reader.Fixed<uint8_t>() : 0);
    for (uint32_t left = value.is_map() ? 0 : value.count; left > 0 && fits; --left) {
      if (values_left_ == 0) return false;
      --values_left_;
      const Value item = value.is_array() ? Value::ReadAs(code, reader) : Value::Read(reader);
      fits = reader.ok() && AddValue(item, depth + 1);
    }
    std::string size;
    PutFixed(size, static_cast<uint32_t>(bytes_.size() - start - sizeof(uint32_t)));
    bytes_.replace(start, size.size(), size);
    return fits;
  }

  void AddScalar(const Value& value) {
    using fields::FieldType;
    using fields::FieldView;
    const auto add = [this](FieldView field) { field.AppendTo(bytes_); };
    if (value.code == amqp10::Code::kNull) return add({});
    if (const auto flag = value.AsBool()) return add(FieldValue::Bool(*flag));
    if (const auto number = value.AsSigned()) return add(FieldValue::Integer(*number));
    if (const auto number = value.AsUnsigned()) {
      return add(*number <= INT64_MAX ? FieldValue::Integer(static_cast<int64_t>(*number))
                                      : FieldValue::String(Text(*number)));
    }
    if (const auto time = value.AsTimestamp()) {
      // Some clients fail on a date that their language lacks.
      return add(IsUsualTime(*time) ? FieldValue::Timestamp(*time / 1000)
                                    : FieldValue::Integer(*time));
    }
    if (value.code == amqp10::Code::kUuid) return add(FieldValue::String(UuidText(value.payload)));
    if (value.code == amqp10::Code::kFloat) return add({FieldType::kFloat, value.payload});
    if (value.code == amqp10::Code::kDouble) return add({FieldType::kDouble, value.payload});
    add({value.AsText() && fields::IsUtf8(value.payload) ? FieldType::kString : FieldType::kBytes,
         value.payload});
  }

  std::string bytes_;
  uint32_t values_left_ = kMostValues;
};

struct Sections {
  Value header;
  Value annotations;
  Value properties;
  Value application_properties;
  std::string_view body;
  // The body is no data, and so stays in its sections.
  bool is_encoded = false;
};

// Joins several sections of data in `joined`.
std::optional<Sections> SplitSections(std::string_view message, std::string& joined) {
  using amqp10::Section;
  Sections sections;
  const char* body_begin = nullptr;
  std::string_view encoded_body;
  joined.clear();
  ByteReader reader(message);
  for (uint32_t left = kMostValues; !reader.empty() && left > 0; --left) {
    const char* begin = reader.rest().data();
    const Section section = amqp10::ReadSection(reader);
    const Value value = Value::Read(reader);
    if (!reader.ok()) return std::nullopt;
    if (section == Section::kHeader) sections.header = value;
    if (section == Section::kAnnotations) sections.annotations = value;
    if (section == Section::kProperties) sections.properties = value;
    if (section == Section::kApplicationProperties) sections.application_properties = value;
    if (section < Section::kData || section == Section::kFooter) continue;

    sections.is_encoded = sections.is_encoded || section != Section::kData || !value.AsBinary();
    if (body_begin == nullptr) {
      body_begin = begin;
      sections.body = value.payload;
    } else {
      if (joined.empty()) joined = sections.body;
      sections.body = joined.append(value.payload);
    }
    encoded_body = {body_begin, reader.rest().data()};
  }
  if (!reader.empty()) return std::nullopt;
  if (sections.is_encoded) sections.body = encoded_body;
  return sections;
}

template <size_t kCount>
std::array<Value, kCount> FirstItems(const Value& list) {
  std::array<Value, kCount> items;
  ByteReader reader(list.is_list() ? list.payload : "");
  for (Value& item : items) {
    const Value read = Value::Read(reader);
    if (reader.ok()) item = read;
  }
  return items;
}

std::optional<std::string_view> ShortText(const Value& value) {
  const std::optional<std::string_view> text = value.AsText() ? value.AsText() : value.AsBinary();
  return text && text->size() <= fields::kMaxShortString && fields::IsUtf8(*text) ? text
                                                                                  : std::nullopt;
}

// Any other address stays as it is.
std::optional<std::string_view> QueueAt(const Value& address, std::string& name) {
  const std::string_view text = address.AsText().value_or("");
  if (!text.starts_with(kQueueAddressPrefix)) return ShortText(address);
  const auto encoded = boost::urls::make_pct_string_view(text.substr(kQueueAddressPrefix.size()));
  if (!encoded || encoded->decoded_size() > fields::kMaxShortString) return ShortText(address);
  name = encoded->decode();
  return fields::IsUtf8(name) ? std::optional<std::string_view>(name) : ShortText(address);
}

// An id that is no short text goes into that header.
std::optional<std::string_view> IdText(const Value& id, std::string_view header,
                                       HeaderCollector& headers, std::string& text) {
  if (const auto number = id.AsUnsigned()) return text = Text(*number);
  if (id.code == amqp10::Code::kUuid) return text = UuidText(id.payload);
  if (id.AsText() && ShortText(id)) return ShortText(id);
  if (id.code != amqp10::Code::kNull) headers.Add(header, id);
  return std::nullopt;
}

}  // namespace

Record FromAmqp10(std::string_view message, std::string_view routing_key,
                  ConversionScratch& scratch) {
  Record record{.routing_key = routing_key, .properties = kNoProperties, .body = message};
  const std::optional<Sections> sections = SplitSections(message, scratch.body);
  if (!sections) return record;
  record.body = sections->body;

  Properties properties;
  HeaderCollector headers;
  std::array<std::string, 4> texts;
  const auto [durable, priority, ttl] = FirstItems<3>(sections->header);
  properties.delivery_mode = durable.AsBool().value_or(!sections->header.is_list()) ? 2 : 1;
  if (priority.code == amqp10::Code::kUbyte) properties.priority = priority.AsUnsigned();
  if (const auto wait = ttl.AsUnsigned()) properties.expiration = texts[0] = Text(*wait);

  const auto [message_id, user_id, to, subject, reply_to, correlation_id, content_type,
              content_encoding, expires_at, created_at, group_id] =
      FirstItems<11>(sections->properties);
  properties.message_id = IdText(message_id, "x-message-id", headers, texts[1]);
  properties.correlation_id = IdText(correlation_id, "x-correlation-id", headers, texts[2]);
  properties.user_id = ShortText(user_id);
  properties.reply_to = QueueAt(reply_to, texts[3]);
  properties.content_type = ShortText(content_type);
  properties.content_encoding = ShortText(content_encoding);
  properties.app_id = ShortText(group_id);
  if (const auto time = created_at.AsTimestamp(); time && IsUsualTime(*time))
    properties.timestamp = *time / 1000;

  headers.VisitMap(sections->annotations, [&](std::string_view key, const Value& value) {
    if (key == "x-exchange") {
      record.exchange = ShortText(value).value_or("");
    } else if (key == "x-routing-key") {
      record.routing_key = ShortText(value).value_or(routing_key);
    } else if (key == "x-basic-type") {
      properties.type = ShortText(value);
    } else if (key.starts_with("x-")) {
      headers.Add(key, value);
    }
  });
  headers.VisitMap(sections->application_properties,
                   [&](std::string_view key, const Value& value) { headers.Add(key, value); });
  if (sections->is_encoded) properties.type = "amqp-1.0";
  if (!headers.view().empty()) properties.headers = headers.view();
  record.properties = scratch.properties = properties.Encode();
  return record;
}

}  // namespace quorate::message
