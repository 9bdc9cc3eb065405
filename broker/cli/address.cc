#include "broker/cli/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/log.h"

namespace quorate::cli {

bool Address::IsLoopback() const {
  in_addr v4{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  return host == "::1" || host == "localhost";
}

std::string Address::ToString() const {
  return host.find(':') == std::string::npos ? Text(host, ":", port) : Text("[", host, "]:", port);
}

absl::StatusOr<Address> ParseAddress(std::string_view text) {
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
        Text("'", text, "' is not HOST:PORT, such as 127.0.0.1:5672 or [::1]:5672"));
  }
  uint32_t port = 0;
  if (!absl::SimpleAtoi(ToAbsl(text.substr(colon + 1)), &port) || port == 0 || port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        Text("the port in '", text, "' is not a number from 1 to 65535"));
  }
  return Address{std::string(host), static_cast<uint16_t>(port)};
}

}  // namespace quorate::cli
