#include "broker/management/http/forwarding.h"

#include <algorithm>
#include <array>
#include <boost/asio/ip/address.hpp>
#include <map>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace quorate::management {
namespace {

// Each lists addresses, with the nearest hop last.
constexpr auto kAddressHeaders = std::to_array<std::string_view>({
    "cf-connecting-ip",
    "client-ip",
    "fastly-client-ip",
    "forwarded-for",
    "true-client-ip",
    "x-client-ip",
    "x-cluster-client-ip",
    "x-envoy-external-address",
    "x-forwarded-for",
    "x-original-forwarded-for",
    "x-real-ip",
});

// It ignores quoting, so that a quote which a client leaves open cannot hide what a proxy appends.
std::vector<absl::string_view> HopsIn(std::string_view name, absl::string_view value) {
  const bool has_parameters = name == "forwarded" || name == "x-forwarded";
  std::vector<absl::string_view> hops;
  if (!has_parameters && std::ranges::find(kAddressHeaders, name) == kAddressHeaders.end()) {
    return hops;
  }
  constexpr absl::string_view kFor = "for=";
  for (const absl::string_view item :
       absl::StrSplit(value, absl::ByAnyChar(",; \t"), absl::SkipEmpty())) {
    if (!has_parameters) {
      hops.push_back(item);
    } else if (absl::StartsWithIgnoreCase(item, kFor)) {
      hops.push_back(item.substr(kFor.size()));
    }
  }
  return hops;
}

// Takes 192.0.2.1, 2001:db8::1 and [2001:db8::1], also quoted or with a port.
absl::string_view HostOf(absl::string_view hop) {
  hop = absl::StripSuffix(absl::StripPrefix(hop, "\""), "\"");
  if (absl::ConsumePrefix(&hop, "[")) return hop.substr(0, hop.find(']'));
  return std::ranges::count(hop, ':') == 1 ? hop.substr(0, hop.find(':')) : hop;
}

// Nothing for loopback, and empty for what is not an address, such as "unknown".
std::optional<std::string> RemoteAddressOf(absl::string_view host) {
  namespace ip = boost::asio::ip;
  if (absl::EqualsIgnoreCase(host, "localhost")) return std::nullopt;
  boost::system::error_code error;
  ip::address address = ip::make_address(std::string(host), error);
  if (error) return "";
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    address = ip::make_address_v4(ip::v4_mapped, address.to_v6());
  }
  if (address.is_loopback()) return std::nullopt;
  return address.to_string();
}

}  // namespace

std::optional<std::string> FindForwardedHost(const HttpHeaders& headers) {
  std::map<std::string_view, std::string> nearest_by_header;
  for (const auto& [name, value] : headers) {
    for (const absl::string_view hop : HopsIn(name, value)) {
      if (const auto address = RemoteAddressOf(HostOf(hop))) nearest_by_header[name] = *address;
    }
  }
  if (nearest_by_header.empty()) return std::nullopt;
  const std::string& first = nearest_by_header.begin()->second;
  const auto agrees = [&](const auto& entry) { return entry.second == first; };
  return std::ranges::all_of(nearest_by_header, agrees) ? first : "";
}

}  // namespace quorate::management
