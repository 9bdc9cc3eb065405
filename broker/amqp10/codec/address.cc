#include "broker/amqp10/codec/address.h"

#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "broker/fields/strings.h"
#include "broker/message/conversion.h"

namespace quorate::amqp10 {

namespace {

constexpr std::string_view kExchangePrefix = "/exchanges/";

bool IsName(std::string_view text) {
  return text.size() <= fields::kMaxShortString && fields::IsUtf8(text);
}

std::optional<Address> ParseOlder(std::string_view text) {
  // No form has more parts, and only a slash is escaped.
  std::vector<std::string> parts = absl::StrSplit(ToAbsl(text), absl::MaxSplits('/', 4));
  for (std::string& part : parts) {
    absl::StrReplaceAll({{"%2F", "/"}}, &part);
    if (!IsName(part)) return std::nullopt;
  }
  const auto is = [&](std::string_view prefix, size_t count) {
    return parts.size() == count && text.starts_with(prefix);
  };
  if (text == "/queue") return Address{.is_older = true, .is_keyed_by_subject = true};
  if ((is("/exchange/", 3) || is("/exchange/", 4)) && !parts[2].empty()) {
    parts.resize(4);
    return Address{.exchange = parts[2],
                   .key = parts[3],
                   .is_older = true,
                   .is_keyed_by_subject = parts[3].empty()};
  }
  if (parts.back().empty()) return std::nullopt;
  if (is("/topic/", 3)) return Address{.exchange = "amq.topic", .key = parts[2], .is_older = true};
  if (is("/amq/queue/", 4)) return Address{.key = parts[3], .is_older = true};
  if (is("/queue/", 3) || is("", 1))
    return Address{.key = parts.back(), .is_older = true, .declares_queue = true};
  return std::nullopt;
}

}  // namespace

std::optional<std::string> PercentDecoded(std::string_view text, bool is_in_query) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (!encoded) return std::nullopt;
  std::string decoded = encoded->decode(boost::urls::encoding_opts(/*space_as_plus_=*/is_in_query));
  return IsName(decoded) ? std::optional(std::move(decoded)) : std::nullopt;
}

std::string PercentEncoded(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

std::optional<Address> Address::Parse(std::string_view text) {
  if (text.starts_with(message::kQueueAddressPrefix)) {
    std::optional<std::string> queue =
        PercentDecoded(text.substr(message::kQueueAddressPrefix.size()));
    if (!queue || queue->empty()) return std::nullopt;
    return Address{.key = *std::move(queue)};
  }
  if (!text.starts_with(kExchangePrefix)) return std::nullopt;
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(ToAbsl(text.substr(kExchangePrefix.size())), absl::MaxSplits('/', 1));
  std::optional<std::string> exchange = PercentDecoded(FromAbsl(parts.first));
  std::optional<std::string> key = PercentDecoded(FromAbsl(parts.second));
  if (!exchange || !key || exchange->empty() || exchange == "amq.default" ||
      parts.second.find('/') != absl::string_view::npos)
    return std::nullopt;
  return Address{.exchange = *std::move(exchange), .key = *std::move(key)};
}

std::optional<Address> Address::ParseAnyForm(std::string_view text) {
  const bool is_current =
      text.starts_with(message::kQueueAddressPrefix) || text.starts_with(kExchangePrefix);
  return is_current ? Parse(text) : ParseOlder(text);
}

}  // namespace quorate::amqp10
