#include "broker/stomp/codec/destination.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/bytes.h"
#include "base/log.h"
#include "broker/fields/strings.h"

namespace quorate::stomp {

namespace {

constexpr std::string_view kTopicExchange = "amq.topic";
constexpr std::string_view kQueuePrefix = "/queue/";
constexpr std::string_view kExistingQueuePrefix = "/amq/queue/";
constexpr std::string_view kTopicPrefix = "/topic/";
constexpr std::string_view kExchangePrefix = "/exchange/";
constexpr std::string_view kReplyQueuePrefix = "/reply-queue/";

bool TakePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string WithSlashes(std::string_view text) {
  return absl::StrReplaceAll(ToAbsl(text), {{"%2F", "/"}});
}

// As RabbitMQ does it.
void AppendEncoded(std::string& out, std::string_view text, bool has_plain_slashes) {
  for (const char each : text) {
    const auto byte = static_cast<uint8_t>(each);
    if (byte < ' ' || byte > 127 || byte == '%' || (byte == '/' && !has_plain_slashes)) {
      absl::StrAppendFormat(&out, "%%%02X", byte);
    } else {
      out.push_back(each);
    }
  }
}

// Why it cannot be used, or nothing.
std::string_view FindFault(const Destination& destination) {
  using Kind = Destination::Kind;
  const auto& [kind, exchange, key, has_plain_slashes] = destination;
  if ((kind == Kind::kExchange ? exchange : key).empty()) return "lacks a name";
  if (std::max(exchange.size(), key.size()) > fields::kMaxShortString)
    return "has a name or a key of more than 255 bytes";
  if (!fields::IsUtf8(exchange) || !fields::IsUtf8(key)) return "is not UTF-8";
  // A declaration would drop it, and the messages would then miss the queue.
  if (kind == Kind::kQueue && key.find_first_of("\r\n") != std::string::npos)
    return "has a line end in a queue's name";
  return "";
}

}  // namespace

Destination Destination::Read(HeaderReader& headers) {
  headers.Require("destination");
  const std::string_view whole = headers.frame().Find("destination").value_or("");
  std::string_view rest = whole;
  std::string_view fault;
  Destination destination;
  if (TakePrefix(rest, kTopicPrefix)) {
    destination = {Kind::kTopic, std::string(kTopicExchange)};
  } else if (TakePrefix(rest, kExchangePrefix)) {
    const std::string_view name = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    destination = {Kind::kExchange, WithSlashes(name)};
  } else if (TakePrefix(rest, kExistingQueuePrefix) || TakePrefix(rest, kReplyQueuePrefix)) {
    destination.kind = Kind::kExistingQueue;
  } else if (rest.starts_with(kTempQueuePrefix)) {
    fault = "can only be a reply-to";
  } else if (!TakePrefix(rest, kQueuePrefix) && rest.starts_with('/')) {
    fault = "begins with none of /queue/, /amq/queue/, /topic/, /exchange/ and /reply-queue/";
  }
  destination.key = whole.starts_with(kReplyQueuePrefix) ? std::string(rest) : WithSlashes(rest);
  destination.has_plain_slashes = rest.find('/') != std::string_view::npos;
  if (fault.empty()) fault = FindFault(destination);
  if (!fault.empty())
    headers.Refuse("destination", Text("'", fields::FitShortString(whole), "' ", fault));
  return destination;
}

std::string DestinationOf(std::string_view exchange, std::string_view key, bool has_plain_slashes) {
  std::string text(exchange.empty()             ? kQueuePrefix
                   : exchange == kTopicExchange ? kTopicPrefix
                                                : kExchangePrefix);
  if (text == kExchangePrefix) {
    AppendEncoded(text, exchange, /*has_plain_slashes=*/false);
    if (!key.empty()) text.push_back('/');
  }
  AppendEncoded(text, key, has_plain_slashes);
  return text;
}

std::string ReplyDestinationOf(std::string_view reply_to) {
  const bool is_destination =
      std::ranges::any_of(std::array{kQueuePrefix, kExistingQueuePrefix, kTopicPrefix,
                                     kExchangePrefix, kReplyQueuePrefix, kTempQueuePrefix},
                          [&](std::string_view prefix) { return reply_to.starts_with(prefix); });
  return std::string(is_destination ? "" : kReplyQueuePrefix).append(reply_to);
}

}  // namespace quorate::stomp
