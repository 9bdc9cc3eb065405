#include "broker/cli/address.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/log.h"

namespace quorate::cli {

std::string Address::ToString() const {
  return host.find(':') == std::string::npos ? Text(host, ":", port) : Text("[", host, "]:", port);
}

absl::StatusOr<Address> ParseAddress(std::string_view flag, std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const std::string_view punctuation = bracketed ? ":.%" : ".-_";
  const bool is_host = !host.empty() && std::ranges::all_of(host, [&](char letter) {
    return absl::ascii_isalnum(letter) || punctuation.find(letter) != std::string_view::npos;
  });
  if (colon == std::string_view::npos || !is_host) {
    return absl::InvalidArgumentError(
        Text(flag, ": '", text, "' is not HOST:PORT, such as 127.0.0.1:5672 or [::1]:5672"));
  }
  uint32_t port = 0;
  if (!absl::SimpleAtoi(ToAbsl(text.substr(colon + 1)), &port) || port == 0 || port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        Text(flag, ": the port in '", text, "' is not a number from 1 to 65535"));
  }
  return Address{std::string(host), static_cast<uint16_t>(port)};
}

}  // namespace quorate::cli
