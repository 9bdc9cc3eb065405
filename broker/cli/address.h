#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quorate::cli {

struct Address {
  // A name or an IP address, without brackets.
  std::string host;
  uint16_t port = 0;

  // Whether it stands for every interface, and so cannot be dialled.
  bool IsWildcard() const { return host == "0.0.0.0" || host == "::"; }
  // The only name that counts is localhost.
  bool IsLoopback() const;
  std::string ToString() const;

  bool operator==(const Address&) const = default;
};

// Parses HOST:PORT or [IPV6]:PORT.
absl::StatusOr<Address> ParseAddress(std::string_view text);

}  // namespace quorate::cli
