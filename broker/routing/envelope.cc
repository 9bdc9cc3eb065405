#include "broker/routing/envelope.h"

#include <algorithm>

namespace quorate::routing {

std::vector<std::string_view> ReplyAddressesOf(const Envelope& envelope) {
  std::vector<std::string_view> addresses;
  envelope.ForEachKey([&](std::string_view key) {
    if (const auto address = ReplyAddressIn(key)) addresses.push_back(*address);
  });
  std::ranges::sort(addresses);
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  return addresses;
}

}  // namespace quorate::routing
