#include "broker/cli/settings/values.h"

#include <arpa/inet.h>

#include <CLI/Error.hpp>
#include <CLI/Validators.hpp>
#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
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

namespace {

constexpr size_t kLongestName = 253;
constexpr absl::Duration kLongestDuration = absl::Hours(365 * 24);

// Turns "2KiB" into "2048".
bool ApplyUnit(std::string& size) {
  try {
    return CLI::AsSizeValue(/*kb_is_1000=*/true)(size).empty();
  } catch (const CLI::ValidationError&) {
    return false;
  }
}

}  // namespace

absl::Status From(std::string_view origin, const absl::Status& status) {
  return status.ok() ? status : absl::Status(status.code(), Text(origin, ": ", status.message()));
}

absl::StatusOr<uint64_t> ParseNumber(std::string_view text, uint64_t least, uint64_t most) {
  uint64_t number = 0;
  if (absl::SimpleAtoi(ToAbsl(text), &number) && number >= least && number <= most) return number;
  return Invalid("'", text, "' is not a number from ", least, " to ", most);
}

absl::StatusOr<uint64_t> ParseSize(std::string_view text, uint64_t least, uint64_t most) {
  // The library would read -1 as a huge number, 010 as 8, and a unit alone as one of it.
  const bool is_decimal = !text.empty() && absl::ascii_isdigit(text[0]) &&
                          !(text[0] == '0' && text.size() > 1 && absl::ascii_isdigit(text[1]));
  std::string digits(text);
  uint64_t bytes = 0;
  if (!is_decimal || !ApplyUnit(digits) || !absl::SimpleAtoi(digits, &bytes)) {
    return Invalid("'", text, "' is not a size: a whole number and a unit, such as 500MB or 2GiB");
  }
  if (bytes >= least && bytes <= most) return bytes;
  return Invalid("'", text, "' is not from ", FormatSize(least), " to ", FormatSize(most));
}

absl::StatusOr<Duration> ParseDuration(std::string_view text, Duration least) {
  absl::Duration parsed;
  if (!absl::ParseDuration(ToAbsl(text), &parsed)) {
    return Invalid("'", text, "' is not a time with a unit, such as 500ms, 10s or 1h30m");
  }
  if (parsed < absl::FromChrono(least) || parsed > kLongestDuration) {
    return Invalid("'", text, "' is not from ", FormatDuration(least), " to a year");
  }
  return absl::ToChronoMilliseconds(absl::Ceil(parsed, absl::Milliseconds(1)));
}

std::string FormatSize(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  while (amount >= 1024) {
    amount /= 1024;
    ++unit;
  }
  return Text(absl::StripSuffix(absl::StrFormat("%.*f", amount < 100 ? 1 : 0, amount), ".0"),
              kUnits.at(unit));
}

std::string FormatDuration(Duration duration) {
  return absl::FormatDuration(absl::FromChrono(duration));
}

absl::StatusOr<std::string> ParseNodeName(std::string_view text) {
  const bool plain = std::ranges::all_of(text, [](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains(".-_@", letter);
  });
  if (plain && !text.empty() && text.size() <= kLongestName) return std::string(text);
  return Invalid("'", text, "' is not a node name. Use 1 to ", kLongestName,
                 " letters, digits and . - _ @");
}

absl::StatusOr<std::string> ParseDialledAddress(std::string_view text) {
  const absl::StatusOr<Address> address = ParseAddress(text);
  if (!address.ok()) return address.status();
  if (address->IsWildcard()) return Invalid("other nodes cannot dial ", text);
  return address->ToString();
}

absl::StatusOr<std::vector<cluster::Peer>> ParsePeers(std::string_view list) {
  std::vector<cluster::Peer> peers;
  for (const absl::string_view item : absl::StrSplit(ToAbsl(list), ',', absl::SkipWhitespace())) {
    if (!absl::StrContains(item, '=')) return Invalid("'", item, "' is not NAME=HOST:PORT");
    const std::pair<absl::string_view, absl::string_view> sides =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    auto name = ParseNodeName(FromAbsl(absl::StripAsciiWhitespace(sides.first)));
    if (!name.ok()) return name.status();
    auto address = ParseDialledAddress(FromAbsl(absl::StripAsciiWhitespace(sides.second)));
    if (!address.ok()) return address.status();
    for (const cluster::Peer& earlier : peers) {
      if (earlier.name == *name) return Invalid("it names ", *name, " twice");
      if (earlier.address == *address) return Invalid("it lists ", *address, " twice");
    }
    peers.push_back({*std::move(name), *std::move(address)});
  }
  return peers;
}

}  // namespace quorate::cli
