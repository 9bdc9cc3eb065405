#include "broker/message/property_reader.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "broker/fields/strings.h"

namespace quorate::message {
namespace {

constexpr std::string_view kCopyHeader = "CC";
constexpr std::string_view kBlindCopyHeader = "BCC";
// Ten years, as in RabbitMQ.
constexpr int64_t kMaxExpirationMs = 315'360'000'000;

std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(ToAbsl(text), &value)) return std::nullopt;
  return value;
}

// Like RabbitMQ's plugin, it takes any number, or a string that spells one. Anything else, and
// anything but a positive number, means no delay.
std::optional<Duration> ReadDelay(fields::FieldView header) {
  constexpr double kLongestDelayMs = 1e18;
  std::optional<int64_t> delay = header.AsInteger();
  if (const auto text = header.AsString()) delay = ParseInteger(*text);
  if (const auto real = header.AsDouble(); real && *real > 0) {
    delay = static_cast<int64_t>(std::min(*real, kLongestDelayMs));
  }
  if (!delay || *delay <= 0) return std::nullopt;
  return Duration(*delay);
}

}  // namespace

Refusal PropertyReader::Read(Record& record, const ReplyAlias& reply) {
  extra_keys_.clear();
  user_id_.reset();
  used_alias_ = false;
  if (record.properties == kNoProperties) return std::nullopt;

  absl::StatusOr<Properties> properties = Properties::Parse(record.properties);
  if (!properties.ok()) {
    return Error{Error::Kind::kMalformedMessage,
                 Text("malformed content header: ", properties.status().message())};
  }
  user_id_ = properties->user_id;
  if (properties->expiration) {
    const int64_t ttl = ParseInteger(*properties->expiration).value_or(-1);
    if (ttl < 0 || ttl > kMaxExpirationMs) {
      return PreconditionFailed(Text("invalid expiration '", *properties->expiration,
                                     "': not a whole number of milliseconds from 0 to ",
                                     kMaxExpirationMs));
    }
    record.ttl = Duration(ttl);
  }
  record.priority = properties->priority.value_or(0);
  if (Refusal refusal = ReadHeaders(properties->headers.value_or(fields::TableView()), record)) {
    return refusal;
  }
  used_alias_ = properties->reply_to == reply.alias;
  if (used_alias_) properties->reply_to = reply.address;
  if (used_alias_ || record.hidden_keys) Rewrite(*properties, record);
  return std::nullopt;
}

Refusal PropertyReader::ReadHeaders(fields::TableView headers, Record& record) {
  hidden_keys_.clear();
  for (const fields::TableEntry& header : headers) {
    if (header.name == kCopyHeader || header.name == kBlindCopyHeader) {
      if (Refusal refusal = ReadExtraKeys(header, record)) return refusal;
    } else if (header.name == "x-delay") {
      record.delay = ReadDelay(header.value);
    } else if (header.name == "x-deduplication-header" &&
               header.value.type() != fields::FieldType::kVoid) {
      // A number is the same id whatever its width, and the same as the string that spells it.
      const auto number = header.value.AsInteger();
      if (number) deduplication_id_ = Text(*number);
      record.deduplication_id = number ? deduplication_id_ : header.value.payload();
    }
  }
  return std::nullopt;
}

Refusal PropertyReader::ReadExtraKeys(const fields::TableEntry& header, Record& record) {
  const auto keys = header.value.AsArray();
  if (!keys) {
    return PreconditionFailed(Text("invalid message: the ", header.name,
                                   " header must be an array, not ", NameOf(header.value.type())));
  }
  const bool blind = header.name == kBlindCopyHeader;
  for (const fields::FieldView item : *keys) {
    const auto key = item.AsString();
    if (!key) continue;
    if (key->size() > fields::kMaxShortString) {
      return PreconditionFailed(Text("invalid message: a key in the ", header.name,
                                     " header is longer than ", fields::kMaxShortString, " bytes"));
    }
    extra_keys_.push_back(*key);
    if (blind) fields::PutShortString(hidden_keys_, *key);
  }
  if (blind) record.hidden_keys = hidden_keys_;
  return std::nullopt;
}

void PropertyReader::Rewrite(Properties& properties, Record& record) {
  fields::Table headers;
  if (record.hidden_keys) {
    headers = fields::Table(*properties.headers);
    properties.headers = headers.Erase(kBlindCopyHeader).view();
  }
  changed_properties_ = properties.Encode();
  record.properties = changed_properties_;
}

}  // namespace quorate::message
