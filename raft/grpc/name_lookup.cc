#include "raft/grpc/name_lookup.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/log.h"

namespace quorate::raft {
namespace {

absl::StatusOr<std::string> Resolve(const std::string& address) {
  const size_t colon = address.rfind(':');
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.substr(0, colon).c_str(), nullptr, &hints, &found)) {
    return absl::UnavailableError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, &freeaddrinfo);

  // A target has one family. gRPC dials a mapped address with IPv4, even on a host without IPv6.
  std::vector<std::string> targets;
  for (; found != nullptr; found = found->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(found->ai_addr, found->ai_addrlen, host.data(), host.size(), nullptr, 0,
                NI_NUMERICHOST);
    targets.push_back(Text(found->ai_family == AF_INET ? "[::ffff:" : "[",
                           absl::StrReplaceAll(host.data(), {{"%", "%25"}}), "]",
                           address.substr(colon)));
  }
  return "ipv6:" + absl::StrJoin(targets, ",");
}

bool HasLoopbackHost(absl::string_view address) {
  absl::string_view host = address.substr(0, address.rfind(':'));
  host = absl::StripSuffix(absl::StripPrefix(host, "["), "]");
  if (host == "::1" || host == "localhost") return true;
  in_addr parsed{};
  return inet_pton(AF_INET, std::string(absl::StripPrefix(host, "::ffff:")).c_str(), &parsed) ==
             1 &&
         ntohl(parsed.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

}  // namespace

bool IsLoopback(std::string_view addresses) {
  absl::string_view list = ToAbsl(addresses);
  for (const char* scheme : {"dns:///", "ipv4:", "ipv6:"}) list = absl::StripPrefix(list, scheme);
  const std::vector<absl::string_view> each = absl::StrSplit(list, ',');
  return std::ranges::all_of(each, HasLoopbackHost);
}

bool HasHostName(std::string_view address) {
  const size_t colon = address.rfind(':');
  in_addr parsed{};
  return colon != std::string_view::npos && !address.starts_with('[') &&
         inet_pton(AF_INET, std::string(address.substr(0, colon)).c_str(), &parsed) != 1;
}

std::future<absl::StatusOr<std::string>> LookUp(std::string address) {
  std::packaged_task<absl::StatusOr<std::string>(const std::string&)> task(Resolve);
  auto result = task.get_future();
  std::thread(std::move(task), std::move(address)).detach();
  return result;
}

}  // namespace quorate::raft
