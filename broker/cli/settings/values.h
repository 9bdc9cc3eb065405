#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/log.h"
#include "base/time.h"
#include "broker/cluster/context/options.h"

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

// The forms that settings are written in. An error says what was expected, but not of what.

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(Text(pieces...));
}

// Puts `origin` before an error's message.
absl::Status From(std::string_view origin, const absl::Status& status);

absl::StatusOr<uint64_t> ParseNumber(std::string_view text, uint64_t least, uint64_t most);
// Bytes, with an optional unit: 4096, 500MB, 2GiB.
absl::StatusOr<uint64_t> ParseSize(std::string_view text, uint64_t least, uint64_t most);
// 500ms, 10s, 1h30m.
absl::StatusOr<Duration> ParseDuration(std::string_view text, Duration least);

// Rounded to about three digits, for people.
std::string FormatSize(uint64_t bytes);
std::string FormatDuration(Duration duration);

// Names appear in URLs and in --peers, so they are kept plain.
absl::StatusOr<std::string> ParseNodeName(std::string_view text);
// An address that other nodes can dial, in its one spelling.
absl::StatusOr<std::string> ParseDialledAddress(std::string_view text);
absl::StatusOr<std::vector<cluster::Peer>> ParsePeers(std::string_view list);

}  // namespace quorate::cli
