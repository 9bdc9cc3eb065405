#include "broker/server/message_router.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "broker/amqp/strings.h"
#include "broker/catalog/refusal.h"
#include "broker/routing/reply_names.h"

namespace quorate::server {
namespace {

using amqp::Error;
using amqp::ReplyCode;
using catalog::PreconditionFailed;

constexpr std::string_view kNoProperties("\0\0", 2);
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
std::optional<Duration> ReadDelay(amqp::FieldView header) {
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

std::optional<Error> MessageRouter::Route(Access& access, std::string_view reply_to,
                                          Message& message) {
  queue::Record& record = message.record;
  if (auto refusal = access.CheckPublish(record.exchange)) return refusal;
  const catalog::Topology& topology = access.topology();
  const auto resource = catalog::Resource::OfExchange(access.vhost(), record.exchange);
  const catalog::Exchange* exchange = topology.FindExchange(access.vhost(), record.exchange);
  if (exchange == nullptr) return catalog::NotFound(resource);
  if (exchange->internal) {
    return Error(ReplyCode::kAccessRefused, Text("cannot publish to internal ", resource.ToText()));
  }

  extra_keys_.clear();
  if (record.properties != kNoProperties) {
    if (auto error = ReadProperties(access, reply_to, record)) return error;
  }
  if (auto refusal = access.CheckRoutingKey(*exchange, record.routing_key)) return refusal;
  for (const std::string_view key : extra_keys_) {
    if (auto refusal = access.CheckRoutingKey(*exchange, key)) return refusal;
  }
  const routing::Envelope envelope{.routing_key = record.routing_key,
                                   .extra_keys = extra_keys_,
                                   .properties = record.properties,
                                   .delayed = record.delay.has_value()};
  message.queues = topology.Route(*exchange, envelope, scratch_);
  if (!scratch_.reached_default_exchange()) return std::nullopt;
  message.callers = callers_ = routing::ReplyAddressesOf(envelope);
  if (callers_.size() > routing::kMostReplyAddresses) {
    return PreconditionFailed(Text("invalid message: it names more than ",
                                   routing::kMostReplyAddresses, " direct reply addresses"));
  }
  return std::nullopt;
}

std::optional<Error> MessageRouter::ReadProperties(const Access& access, std::string_view reply_to,
                                                   queue::Record& record) {
  absl::StatusOr<amqp::Properties> parsed = amqp::Properties::Parse(record.properties);
  if (!parsed.ok()) {
    return Error(ReplyCode::kFrameError,
                 Text("malformed content header: ", parsed.status().message()));
  }
  amqp::Properties& properties = *parsed;

  if (properties.user_id && *properties.user_id != access.user() && !access.MayImpersonate()) {
    return PreconditionFailed(Text("user_id property set to '", *properties.user_id,
                                   "' but authenticated user was '", access.user(), "'"));
  }
  if (properties.expiration) {
    const int64_t ttl = ParseInteger(*properties.expiration).value_or(-1);
    if (ttl < 0 || ttl > kMaxExpirationMs) {
      return PreconditionFailed(Text("invalid expiration '", *properties.expiration,
                                     "': not a whole number of milliseconds from 0 to ",
                                     kMaxExpirationMs));
    }
    record.ttl = Duration(ttl);
  }
  record.priority = properties.priority.value_or(0);
  const amqp::TableView headers = properties.headers.value_or(amqp::TableView());
  if (auto error = ReadHeaders(headers, record)) return error;

  const bool wants_direct_reply = properties.reply_to == routing::kReplyQueue;
  if (wants_direct_reply) {
    if (reply_to.empty()) return PreconditionFailed("fast reply consumer does not exist");
    properties.reply_to = reply_to;
  }
  amqp::Table visible_headers;
  if (record.hidden_keys) {
    visible_headers = amqp::Table(headers);
    properties.headers = visible_headers.Erase(kBlindCopyHeader).view();
  }
  if (wants_direct_reply || record.hidden_keys) {
    changed_properties_ = properties.Encode();
    record.properties = changed_properties_;
  }
  return std::nullopt;
}

std::optional<Error> MessageRouter::ReadHeaders(amqp::TableView headers, queue::Record& record) {
  hidden_keys_.clear();
  for (const amqp::TableEntry& header : headers) {
    if (header.name == kCopyHeader || header.name == kBlindCopyHeader) {
      if (auto error = ReadExtraKeys(header, record)) return error;
    } else if (header.name == "x-delay") {
      record.delay = ReadDelay(header.value);
    } else if (header.name == "x-deduplication-header" &&
               header.value.type() != amqp::FieldType::kVoid) {
      // A number is the same id whatever its width, and the same as the string that spells it.
      const auto number = header.value.AsInteger();
      if (number) deduplication_id_ = Text(*number);
      record.deduplication_id = number ? deduplication_id_ : header.value.payload();
    }
  }
  return std::nullopt;
}

std::optional<Error> MessageRouter::ReadExtraKeys(const amqp::TableEntry& header,
                                                  queue::Record& record) {
  const auto keys = header.value.AsArray();
  if (!keys) {
    return PreconditionFailed(Text("invalid message: the ", header.name,
                                   " header must be an array, not ", NameOf(header.value.type())));
  }
  const bool blind = header.name == kBlindCopyHeader;
  for (const amqp::FieldView item : *keys) {
    const auto key = item.AsString();
    if (!key) continue;
    if (key->size() > amqp::kMaxShortString) {
      return PreconditionFailed(Text("invalid message: a key in the ", header.name,
                                     " header is longer than ", amqp::kMaxShortString, " bytes"));
    }
    extra_keys_.push_back(*key);
    if (blind) amqp::PutShortString(hidden_keys_, *key);
  }
  if (blind) record.hidden_keys = hidden_keys_;
  return std::nullopt;
}

}  // namespace quorate::server
