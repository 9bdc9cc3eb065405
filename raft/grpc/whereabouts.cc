#include "raft/grpc/whereabouts.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "raft/grpc/name_lookup.h"

namespace quorate::raft {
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
