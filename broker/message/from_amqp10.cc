#include <algorithm>
#include <array>
#include <boost/url/pct_string_view.hpp>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "base/bytes.h"
#include "base/log.h"
#include "broker/fields/strings.h"
#include "broker/message/amqp10/types.h"
#include "broker/message/conversion.h"
#include "broker/message/properties.h"
#include "broker/message/stream_filter.h"

namespace quorate::message {

namespace {

using amqp10::Value;
using fields::FieldValue;

// What a frame of the usual size can bring. Later headers are left out.
constexpr size_t kMostHeaderBytes = 120 << 10;
// With those bytes, these bound the work for one message.
constexpr uint32_t kMostValues = 32768;
constexpr int kDeepestValue = 16;
constexpr std::string_view kCopyAnnotation = "x-cc";

std::string UuidText(std::string_view bytes) {
  std::string text = absl::BytesToHexString(ToAbsl(bytes));
  for (const size_t position : {20, 16, 12, 8}) text.insert(position, "-");
  return "urn:uuid:" + text;
}

// The type of a table's field that has the same bytes.
std::optional<fields::FieldType> TypeOfSameWidth(amqp10::Code code) {
  using amqp10::Code;
  using fields::FieldType;
  constexpr std::array kPairs{
      std::pair(Code::kByte, FieldType::kInt8),   std::pair(Code::kUbyte, FieldType::kUint8),
      std::pair(Code::kShort, FieldType::kInt16), std::pair(Code::kUshort, FieldType::kUint16),
      std::pair(Code::kInt, FieldType::kInt32),   std::pair(Code::kUint, FieldType::kUint32),
      std::pair(Code::kFloat, FieldType::kFloat), std::pair(Code::kDouble, FieldType::kDouble)};
  for (const auto& [known, type] : kPairs) {
    if (known == code) return type;
  }
  return std::nullopt;
}

bool IsName(std::string_view text) {
  return text.size() <= fields::kMaxShortString && fields::IsUtf8(text);
}

// Gathers the headers of one message.
class HeaderCollector {
 public:
  fields::TableView view() const { return fields::TableView(bytes_); }

  // Of several with one name, these two take the first.
  void Add(std::string_view name, const Value& value) {
    if (!IsName(name) || !names_.insert(name).second) return;
    const size_t before = bytes_.size();
    if (!AddEntry(name, value, /*depth=*/0) || bytes_.size() > limit_) {
      bytes_.resize(before);
      ++omitted_;
    }
  }

  // Adds a header that counts those that there was no room for, if any.
  void ConfessOmissions() {
    if (omitted_ == 0 || names_.contains(kOmittedHeader)) return;
    fields::PutShortString(bytes_, kOmittedHeader);
    fields::FieldView(FieldValue::Integer(omitted_)).AppendTo(bytes_);
  }

  void Keep(fields::TableView headers) {
    limit_ += headers.bytes().size();
    for (const auto& [name, value] : headers) {
      if (!names_.insert(name).second) continue;
      fields::PutShortString(bytes_, name);
      value.AppendTo(bytes_);
    }
  }

  // Calls `visit` with the key and the value of each entry whose key is text.
  template <typename Visit>
  void VisitMap(const Value& map, Visit visit) {  // NOLINT(misc-no-recursion)
    for (ByteReader reader(map.is_map() ? map.payload : ""); !reader.empty() && values_left_ > 0;) {
      --values_left_;
      const std::optional<std::string_view> key = Value::Read(reader).AsText();
      const Value value = Value::Read(reader);
      if (reader.ok() && key) visit(*key, value);
      if (values_left_ == 0 && !reader.empty()) ++omitted_;
    }
  }

 private:
  // These two return false if it has no counterpart, and may then have added a part of it.
  bool AddEntry(std::string_view name, const Value& value,
                int depth) {  // NOLINT(misc-no-recursion)
    if (!IsName(name)) return false;
    fields::PutShortString(bytes_, name);
    return AddValue(value, depth);
  }

  bool AddValue(const Value& value, int depth) {  // NOLINT(misc-no-recursion)
    if (bytes_.size() + value.payload.size() > limit_) return false;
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
    if (const std::optional<FieldType> type = TypeOfSameWidth(value.code))
      return add({*type, value.payload});
    if (value.code == amqp10::Code::kSmallInt || value.code == amqp10::Code::kSmallUint ||
        value.code == amqp10::Code::kUint0) {
      std::string wide;
      PutFixed(wide, static_cast<uint32_t>(
                         value.AsSigned() ? value.AsSigned().value_or(0)
                                          : static_cast<int64_t>(value.AsUnsigned().value_or(0))));
      return add({value.AsSigned() ? FieldType::kInt32 : FieldType::kUint32, wide});
    }
    if (const auto number = value.AsSigned()) return add(FieldValue::Integer(*number));
    if (const auto number = value.AsUnsigned()) {
      return add(*number <= INT64_MAX ? FieldValue::Integer(static_cast<int64_t>(*number))
                                      : FieldValue::String(Text(*number)));
    }
    if (const auto time = value.AsTimestamp()) {
      return add(IsUsualTime(*time) ? FieldValue::Timestamp(*time / 1000)
                                    : FieldValue::Integer(*time));
    }
    if (value.code == amqp10::Code::kUuid) return add(FieldValue::String(UuidText(value.payload)));

    add({value.AsText() && fields::IsUtf8(value.payload) ? FieldType::kString : FieldType::kBytes,
         value.payload});
  }

  std::string bytes_;
  absl::flat_hash_set<std::string_view> names_;
  size_t limit_ = kMostHeaderBytes;
  int64_t omitted_ = 0;
  uint32_t values_left_ = kMostValues;
};

std::optional<std::string_view> ShortText(const Value& value) {
  const std::optional<std::string_view> text = value.AsText() ? value.AsText() : value.AsBinary();
  return text && IsName(*text) ? text : std::nullopt;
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

// `texts` holds what the properties view beside the sections.
void ReadProperties(const amqp10::Sections& sections, std::array<std::string, 3>& texts,
                    Properties& properties, HeaderCollector& headers) {
  const auto [durable, priority] = sections.header.Items<2>();
  if (!properties.delivery_mode) properties.delivery_mode = durable.AsBool() == true ? 2 : 1;
  if (priority.code == amqp10::Code::kUbyte) properties.priority = priority.AsUnsigned();
  const auto [message_id, user_id, to, subject, reply_to, correlation_id, content_type,
              content_encoding, expires_at, created_at, group_id] = sections.properties.Items<11>();
  properties.message_id = IdText(message_id, "x-message-id", headers, texts[0]);
  properties.correlation_id = IdText(correlation_id, "x-correlation-id", headers, texts[1]);
  if (!user_id.payload.empty()) properties.user_id = ShortText(user_id);
  properties.reply_to = QueueAt(reply_to, texts[2]);
  properties.content_type = ShortText(content_type);
  properties.content_encoding = ShortText(content_encoding);
  properties.app_id = ShortText(group_id);
  if (const auto time = created_at.AsTimestamp(); time && IsUsualTime(*time))
    properties.timestamp = *time / 1000;
  const bool has_died = properties.FindHeader("x-death").has_value();
  headers.VisitMap(sections.annotations, [&](std::string_view key, const Value& value) {
    if (key == "x-basic-type") properties.type = ShortText(value);
    if (key.starts_with("x-") && !key.starts_with("x-basic-") && key != "x-exchange" &&
        key != "x-routing-key" && key != kCopyAnnotation && (key != "x-opt-deaths" || !has_died))
      headers.Add(key, value);
  });
  headers.VisitMap(sections.application_properties,
                   [&](std::string_view key, const Value& value) { headers.Add(key, value); });
  if (!sections.has_only_data) properties.type = "amqp-1.0";
}

// Says where a stream's entry was first published to, and that it is durable unless it denies that.
Record Place(Record record, const amqp10::Sections& sections, std::string_view routing_key,
             std::string& encoded) {
  record.exchange = ShortText(sections.annotations.Find("x-exchange")).value_or("");
  record.routing_key = ShortText(sections.annotations.Find("x-routing-key")).value_or(routing_key);
  if (sections.header.is_list()) return record;
  Properties properties = Properties::Parse(record.properties).value_or(Properties());
  properties.delivery_mode = 2;
  record.properties = encoded = properties.Encode();
  return record;
}

}  // namespace

Record RecordOfAmqp10(std::string_view message, const amqp10::Sections& sections,
                      std::string& properties) {
  Record record{.properties = kNoProperties, .body = message, .format = Format::kAmqp10};
  std::optional<HeaderCollector> headers;
  const auto note = [&](std::string_view name, const Value& value) {
    (headers ? *headers : headers.emplace()).Add(name, value);
  };
  const auto read = [&](const Value& key, const Value& value) {
    const std::string_view name = key.AsText().value_or("");
    if (name == "x-delay" || name == "x-deduplication-header" || name == kFilterValueHeader)
      note(name, value);
  };
  sections.annotations.ForEachEntry(read);
  sections.application_properties.ForEachEntry(read);
  if (const Value copies = sections.annotations.Find(kCopyAnnotation); !copies.is_null())
    note("CC", copies);
  const auto [durable, priority, ttl] = sections.header.Items<3>();
  const std::optional<uint64_t> wait = ttl.AsUnsigned();
  const bool has_priority = priority.code == amqp10::Code::kUbyte;
  if (!headers && !wait && !has_priority) return record;

  Properties found;
  std::string expiration;
  if (wait) {
    record.ttl = Duration(std::min<uint64_t>(*wait, UINT32_MAX));
    found.expiration = expiration = Text(record.ttl->count());
  }
  if (has_priority) found.priority = priority.AsUnsigned();
  if (headers) found.headers = headers->view();
  record.properties = properties = found.Encode();
  return record;
}

Record RecordOfEntry(std::string_view message, std::string_view routing_key,
                     ConversionScratch& scratch) {
  const std::optional<amqp10::Sections> sections = amqp10::Sections::Split(message);
  if (!sections || sections->FindFault()) return FromAmqp10(message, routing_key, scratch);
  return Place(RecordOfAmqp10(message, *sections, scratch.properties), *sections, routing_key,
               scratch.properties);
}

Record AsAmqp091(const Record& record, ConversionScratch& scratch) {
  if (record.is_amqp091()) return record;
  Record converted = record;
  converted.format = Format::kAmqp091;
  converted.annotations = {};
  Properties properties = Properties::Parse(record.properties).value_or(Properties());
  HeaderCollector headers;
  for (const auto& [name, value] : fields::TableView(record.annotations))
    headers.Add(name, Value::Of(value.payload()));
  headers.Keep(properties.headers.value_or(fields::TableView()));
  std::array<std::string, 3> texts;
  if (const auto sections =
          record.format == Format::kAmqp10 ? amqp10::Sections::Split(record.body) : std::nullopt) {
    ReadProperties(*sections, texts, properties, headers);
    converted.body = sections->Payload(scratch.body);
  }
  headers.ConfessOmissions();
  if (!headers.view().empty()) properties.headers = headers.view();
  converted.properties = scratch.properties = properties.Encode();
  return converted;
}

Record FromAmqp10(std::string_view message, std::string_view routing_key,
                  ConversionScratch& scratch) {
  const std::optional<amqp10::Sections> sections = amqp10::Sections::Split(message);
  if (!sections) return {.routing_key = routing_key, .properties = kNoProperties, .body = message};
  std::string properties;
  return AsAmqp091(
      Place(RecordOfAmqp10(message, *sections, properties), *sections, routing_key, properties),
      scratch);
}

std::string TableOfMap(const Value& map) {
  HeaderCollector table;
  table.VisitMap(map, [&](std::string_view key, const Value& value) { table.Add(key, value); });
  return std::string(table.view().bytes());
}

}  // namespace quorate::message
