#include "raft/grpc/addresses.h"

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

namespace {

// The largest cluster's 63 peers can each report on all, over four streams.
constexpr size_t kMostEntries = 20'000;

}  // namespace

void Whereabouts::AddCaller(const void* stream, std::string_view address, std::string_view source) {
  if (!HasHostName(address)) return;
  Add(stream, address,
      {Text(source.substr(0, source.rfind(':')), address.substr(address.rfind(':'))),
       Evidence::kCalledFromThere});
}

void Whereabouts::AddAnswer(const void* stream, std::string_view address, std::string target) {
  Add(stream, address, {std::move(target), Evidence::kAnsweredThere});
}

void Whereabouts::AddHearsay(const void* stream, std::string_view report) {
  for (const absl::string_view line : absl::StrSplit(ToAbsl(report), '\n')) {
    std::pair<std::string, std::string> words = absl::StrSplit(line, ' ');
    auto& [address, target] = words;
    if (HasHostName(address) && (target.starts_with("ipv4:") || target.starts_with("ipv6:"))) {
      Add(stream, address, {std::move(target), Evidence::kHearsay});
    }
  }
}

void Whereabouts::Add(const void* stream, std::string_view address, Lead lead) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() < kMostEntries) entries_.emplace(address, Entry{stream, std::move(lead)});
}

void Whereabouts::Remove(const void* stream) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return entry.second.stream == stream; });
}

std::optional<Whereabouts::Lead> Whereabouts::Find(std::string_view address) const {
  const std::lock_guard lock(mutex_);
  std::optional<Lead> best;
  for (auto [entry, end] = entries_.equal_range(address); entry != end; ++entry) {
    if (!best || entry->second.lead.evidence >= best->evidence) best = entry->second.lead;
  }
  return best;
}

std::string Whereabouts::Report() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::string> newest;
  for (const auto& [address, entry] : entries_) {
    if (entry.lead.evidence != Evidence::kHearsay) newest[address] = entry.lead.target;
  }
  return absl::StrJoin(newest, "\n", absl::PairFormatter(" "));
}

}  // namespace quorate::raft
