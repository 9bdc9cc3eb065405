#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quorate::amqp10 {

inline constexpr std::string_view kManagementAddress = "/management";

// What a source, a target or a message's `to` names. A queue is the default exchange and a key.
struct Address {
  // /queues/Q, /exchanges/X and /exchanges/X/K. Nothing if it is malformed, or of another form.
  static std::optional<Address> Parse(std::string_view text);
  // Those, or the forms from before RabbitMQ 4.
  static std::optional<Address> ParseAnyForm(std::string_view text);

  bool is_queue() const { return exchange.empty() && !is_keyed_by_subject; }

  std::string exchange;
  std::string key;
  // The rest is for the older forms.
  bool is_older = false;
  bool is_keyed_by_subject = false;
  bool declares_queue = false;
};

// Nothing unless that gives a name or a key of UTF-8, within their limit.
std::optional<std::string> PercentDecoded(std::string_view text, bool is_in_query = false);
std::string PercentEncoded(std::string_view text);

}  // namespace quorate::amqp10
