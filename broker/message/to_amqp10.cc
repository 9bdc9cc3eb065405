#include <algorithm>
#include <array>
#include <bit>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/bytes.h"
#include "broker/fields/strings.h"
#include "broker/message/conversion.h"
#include "broker/message/properties.h"
#include "broker/message/stream_filter.h"

namespace quorate::message {

namespace {

using amqp10::Code;
using amqp10::Section;
using amqp10::Value;
using fields::FieldType;
using fields::FieldView;
using fields::TableView;

constexpr std::string_view kEncodedType = "amqp-1.0";

// The sixteen bytes that "urn:uuid:..." spells.
std::optional<std::string> UuidIn(std::string_view text) {
  constexpr std::string_view kPattern = "urn:uuid:********-****-****-****-************";
  const auto fits = [](char wanted, char given) {
    return wanted == '*' ? absl::ascii_isxdigit(given) : wanted == given;
  };
  if (!std::ranges::equal(kPattern, text, fits)) return std::nullopt;
  return absl::HexStringToBytes(
      absl::StrReplaceAll(ToAbsl(text.substr(kPattern.find('*'))), {{"-", ""}}));
}

// The code that takes the same bytes.
std::optional<Code> CodeOfSameWidth(FieldType type) {
  constexpr std::array kPairs{
      std::pair(FieldType::kInt8, Code::kByte),   std::pair(FieldType::kUint8, Code::kUbyte),
      std::pair(FieldType::kInt16, Code::kShort), std::pair(FieldType::kUint16, Code::kUshort),
      std::pair(FieldType::kInt32, Code::kInt),   std::pair(FieldType::kUint32, Code::kUint),
      std::pair(FieldType::kInt64, Code::kLong),  std::pair(FieldType::kSpecInt64, Code::kLong),
      std::pair(FieldType::kFloat, Code::kFloat)};
  for (const auto& [known, code] : kPairs) {
    if (known == type) return code;
  }
  return std::nullopt;
}

bool IsApplicationProperty(const fields::TableEntry& header) {
  return !header.name.starts_with("x-") && !header.value.AsArray() && !header.value.AsTable() &&
         fields::IsUtf8(header.name);
}

// Whether the record of a message of AMQP 1.0 has that header only because the message says so.
bool IsCopyOfAnnotation(const fields::TableEntry& header) {
  return header.name == "CC" || header.name == "x-deduplication-header" ||
         header.name == kFilterValueHeader ||
         (header.name == "x-delay" && header.value.AsInteger().value_or(1) > 0);
}

// Writes the fields of tables as values of AMQP 1.0.
class FieldWriter : public amqp10::Writer {
 public:
  enum class Reader : uint8_t { kMessages, kStreams, kManagement };

  FieldWriter(std::string& out, Reader reader) : Writer(out), reader_(reader) {}

  bool is_for_streams() const { return reader_ == Reader::kStreams; }
  // The libraries of AMQP 1.0 insist on ASCII, and those of the stream protocol do not.
  bool CanBeSymbol(std::string_view text) const {
    return is_for_streams() ? fields::IsUtf8(text) : fields::IsAscii(text);
  }

  void Text(std::string_view text) {
    // As in RabbitMQ.
    constexpr size_t kLongestString = 4096;
    const bool is_short =
        text.size() <= kLongestString && text.find('\0') == std::string_view::npos;
    (is_short || reader_ != Reader::kMessages) && fields::IsUtf8(text) ? String(text)
                                                                       : Binary(text);
  }

  void Seconds(uint64_t seconds) {
    const uint64_t milliseconds = std::min<uint64_t>(seconds, INT64_MAX / 1000) * 1000;
    IsUsualTime(static_cast<int64_t>(milliseconds)) ? Fixed(Code::kTimestamp, milliseconds)
                                                    : Ulong(seconds);
  }

  // A table has been validated, so its nesting is bounded.
  void Field(FieldView value) {  // NOLINT(misc-no-recursion)
    if (const auto flag = value.AsBool()) return Bool(*flag);
    if (const auto seconds = value.AsTimestamp()) return Seconds(*seconds);
    if (const std::optional<Code> code = CodeOfSameWidth(value.type()); code && !is_for_streams()) {
      Put(*code);
      return Raw(value.payload());
    }
    if (const auto number = value.AsInteger()) return Integer(*number);
    if (const auto real = value.AsDouble())
      return Fixed(Code::kDouble, std::bit_cast<uint64_t>(*real));
    if (value.type() == FieldType::kBytes) return Binary(value.payload());
    if (const auto text = value.AsString()) return Text(*text);
    if (value.type() == FieldType::kDecimal) return String(value.ToText());
    if (value.type() == FieldType::kVoid) return Null();
    Compound(value.AsArray() ? Code::kList32 : Code::kMap32, [&] {  // NOLINT(misc-no-recursion)
      size_t count = 0;
      for (const FieldView item : value.AsArray().value_or(fields::ArrayView(""))) {
        Field(item);
        ++count;
      }
      // A map may not repeat a key, and a table may.
      absl::flat_hash_set<std::string_view> keys;
      for (const auto& [name, item] : value.AsTable().value_or(TableView())) {
        if (!keys.insert(name).second) continue;
        reader_ == Reader::kMessages&& fields::IsAscii(name) ? Symbol(name) : Text(name);
        Field(item);
      }
      return count + (2 * keys.size());
    });
  }

 private:
  const Reader reader_;
};

// Writes one record as the sections of a message.
class SectionWriter {
 public:
  SectionWriter(const Record& record, FieldWriter::Reader reader, std::string& out)
      : record_(record), out_(out, reader) {
    if (record.properties != kNoProperties)
      properties_ = Properties::Parse(record.properties).value_or(Properties());
    if (record.format == Format::kAmqp10 ||
        (properties_.type == kEncodedType && !out_.is_for_streams())) {
      sections_ = amqp10::Sections::Split(record.body);
    }
    if (record.format != Format::kAmqp10 && sections_ &&
        (sections_->metadata_bytes > 0 || sections_->FindFault()))
      sections_.reset();
  }

  // Returns the rest, which lies in the record's body.
  std::string_view Write(const Acquisition& acquisition) {
    WriteHeader(acquisition);
    WriteAnnotations();
    if (record_.format == Format::kAmqp10 && sections_) return sections_->bare;
    WriteProperties();
    WriteApplicationProperties();
    if (sections_) return record_.body;
    out_.Begin(Section::kData);
    const size_t size = record_.body.size();
    size <= UINT8_MAX ? out_.Fixed(Code::kBinary8, static_cast<uint8_t>(size))
                      : out_.Fixed(Code::kBinary32, static_cast<uint32_t>(size));
    return record_.body;
  }

 private:
  TableView headers() const { return properties_.headers.value_or(TableView()); }

  void WriteHeader(const Acquisition& acquisition) {
    constexpr uint8_t kUsualPriority = 4;
    uint32_t ttl = 0;
    const bool expires =
        properties_.expiration && absl::SimpleAtoi(ToAbsl(*properties_.expiration), &ttl);
    const bool is_durable = properties_.delivery_mode == 2 ||
                            (sections_ && sections_->header.Items<1>()[0].AsBool() == true);
    out_.Begin(Section::kHeader);
    out_.Compound(Code::kList32, [&] {
      out_.Bool(is_durable);
      if (out_.is_for_streams()) {
        if (!properties_.priority && !expires) return 1;
        out_.Fixed(Code::kUbyte, properties_.priority.value_or(kUsualPriority));
        if (expires) out_.Fixed(Code::kUint, ttl);
        return expires ? 3 : 2;
      }
      properties_.priority ? out_.Fixed(Code::kUbyte, *properties_.priority) : out_.Null();
      expires ? out_.Uint(ttl) : out_.Null();
      out_.Bool(acquisition.is_first);
      out_.Uint(acquisition.failures);
      return 5;
    });
  }

  // Writes the key, unless it has been written or cannot be one.
  bool BeginAnnotation(std::string_view key) {
    if (IsRoute(key) || !out_.CanBeSymbol(key) || !keys_.insert(key).second) return false;
    out_.Symbol(key);
    return true;
  }

  static bool IsRoute(std::string_view key) {
    return key == "x-exchange" || key == "x-routing-key";
  }

  void WriteAnnotations() {
    out_.Begin(Section::kAnnotations);
    out_.Compound(Code::kMap32, [&] {
      out_.Symbol("x-exchange");
      out_.Text(record_.exchange);
      out_.Symbol("x-routing-key");
      out_.Text(record_.routing_key);
      if (properties_.type && !sections_ && BeginAnnotation("x-basic-type"))
        out_.Text(*properties_.type);
      for (const auto& [name, value] : TableView(record_.annotations)) {
        const Value given = Value::Of(value.payload());
        if (!given.encoded.empty() && BeginAnnotation(name)) out_.Raw(given.encoded);
      }
      for (const fields::TableEntry& header : headers()) Annotate(header);
      size_t count = 2 + keys_.size();
      (sections_ ? sections_->annotations : Value())
          .ForEachEntry([&](const Value& key, const Value& value) {
            const std::string_view name = key.AsText().value_or("");
            if (IsRoute(name) || (!keys_.empty() && keys_.contains(name))) return;
            out_.Raw(key.encoded);
            out_.Raw(value.encoded);
            ++count;
          });
      return 2 * count;
    });
  }

  void Annotate(const fields::TableEntry& header) {
    if (record_.format == Format::kAmqp10 && IsCopyOfAnnotation(header)) return;
    const bool is_translated = header.value.AsArray() && !out_.is_for_streams();
    if (is_translated && header.name == "x-death" && record_.dead_lettered) {
      if (BeginAnnotation("x-opt-deaths"))
        WriteDeaths(header.value.AsArray().value_or(fields::ArrayView("")));
      return;
    }
    if (header.name == "x-opt-deaths" && record_.dead_lettered && !out_.is_for_streams()) return;
    const std::string_view key = is_translated && header.name == "CC" ? "x-cc" : header.name;
    if (key.starts_with("x-") && BeginAnnotation(key)) out_.Field(header.value);
  }

  void WriteDeaths(fields::ArrayView deaths) {
    out_.Compound(Code::kArray32, [&] {
      out_.Put(Code::kMap32);
      size_t count = 0;
      for (const FieldView death : deaths) {
        out_.Element([&] { return 2 * WriteDeath(death.AsTable().value_or(TableView())); });
        ++count;
      }
      return count;
    });
  }

  // Returns how many entries it has written.
  size_t WriteDeath(TableView death) {
    size_t count = 0;
    const auto entry = [&](std::string_view key) -> FieldWriter& {
      out_.Symbol(key);
      ++count;
      return out_;
    };
    const auto field = [&](std::string_view name) {
      return death.Find(name).value_or(FieldView());
    };
    const auto text = [&](std::string_view name) { return field(name).AsString().value_or(""); };
    entry("queue").Text(text("queue"));
    entry("reason").Symbol(fields::IsAscii(text("reason")) ? text("reason") : "");
    entry("count").Ulong(static_cast<uint64_t>(field("count").AsInteger().value_or(1)));
    entry("first-time").Seconds(field("time").AsTimestamp().value_or(0));
    entry("last-time").Seconds(field("time").AsTimestamp().value_or(0));
    entry("exchange").Text(text("exchange"));
    std::vector<std::string_view> keys;
    for (const FieldView key : field("routing-keys").AsArray().value_or(fields::ArrayView(""))) {
      if (const auto name = key.AsString(); name && fields::IsUtf8(*name)) keys.push_back(*name);
    }
    entry("routing-keys").Texts(Code::kString32, keys);
    if (uint32_t ttl = 0; absl::SimpleAtoi(ToAbsl(text("original-expiration")), &ttl))
      entry("ttl").Uint(ttl);
    return count;
  }

  void WriteId(std::optional<std::string_view> id) {
    if (!id) return out_.Null();
    const std::optional<std::string> uuid = out_.is_for_streams() ? std::nullopt : UuidIn(*id);
    if (!uuid) return out_.Text(*id);
    out_.Put(Code::kUuid);
    out_.Raw(*uuid);
  }

  void WriteProperties() {
    const Properties& given = properties_;
    if (!out_.is_for_streams() && !given.message_id && !given.user_id && !given.reply_to &&
        !given.correlation_id && !given.content_type && !given.content_encoding &&
        !given.timestamp && !given.app_id)
      return;
    const auto write_symbol = [&](std::optional<std::string_view> text) {
      (text && out_.CanBeSymbol(*text)) ? out_.Symbol(*text) : out_.Null();
    };
    out_.Begin(Section::kProperties);
    out_.Compound(Code::kList32, [&] {
      WriteId(given.message_id);
      given.user_id ? out_.Binary(*given.user_id) : out_.Null();
      out_.Null();  // to
      out_.Null();  // subject
      given.reply_to ? out_.String(AddressOfQueue(*given.reply_to)) : out_.Null();
      WriteId(given.correlation_id);
      write_symbol(given.content_type);
      write_symbol(given.content_encoding);
      out_.Null();  // absolute-expiry-time
      const uint64_t seconds =
          std::min<uint64_t>(given.timestamp.value_or(UINT64_MAX), INT64_MAX / 1000);
      IsUsualTime(static_cast<int64_t>(seconds * 1000)) ? out_.Seconds(seconds) : out_.Null();
      given.app_id&& fields::IsUtf8(*given.app_id) ? out_.String(*given.app_id) : out_.Null();
      return 11;
    });
  }

  void WriteApplicationProperties() {
    keys_.clear();
    std::vector<fields::TableEntry> entries;
    for (const fields::TableEntry& header : headers()) {
      if (IsApplicationProperty(header) && keys_.insert(header.name).second)
        entries.push_back(header);
    }
    if (entries.empty()) return;
    out_.Begin(Section::kApplicationProperties);
    out_.Compound(Code::kMap32, [&] {
      for (const auto& [name, value] : entries) {
        out_.String(name);
        out_.Field(value);
      }
      return 2 * entries.size();
    });
  }

  const Record& record_;
  FieldWriter out_;
  Properties properties_;
  // Present if the record's body is encoded already.
  std::optional<amqp10::Sections> sections_;
  // Those of the map that is being written.
  absl::flat_hash_set<std::string_view> keys_;
};

}  // namespace

std::string AddressOfQueue(std::string_view name) {
  return std::string(kQueueAddressPrefix) +
         boost::urls::encode(name, boost::urls::unreserved_chars);
}

std::string_view BeginAmqp10(const Record& record, const Acquisition& acquisition,
                             std::string& out) {
  return SectionWriter(record, FieldWriter::Reader::kMessages, out).Write(acquisition);
}

void AppendAsAmqp10(const Record& record, std::string& out) {
  const std::string_view rest = SectionWriter(record, FieldWriter::Reader::kStreams, out).Write({});
  out.append(rest);
}

void AppendAsMap(std::string_view table, std::string& out) {
  FieldWriter(out, FieldWriter::Reader::kManagement).Field({FieldType::kTable, table});
}

}  // namespace quorate::message
