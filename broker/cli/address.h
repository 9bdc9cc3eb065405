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
  std::string ToString() const;
};

// Parses HOST:PORT or [IPV6]:PORT. An error names `flag`.
absl::StatusOr<Address> ParseAddress(std::string_view flag, std::string_view text);

}  // namespace quorate::cli
