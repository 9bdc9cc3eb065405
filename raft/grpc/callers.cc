#include "raft/grpc/callers.h"

#include <iterator>

#include "base/log.h"
#include "raft/grpc/name_lookup.h"

namespace quorate::raft {

void Callers::Add(const void* stream, std::string_view advertised, std::string_view source) {
  if (!HasHostName(advertised)) return;
  const std::string_view port = advertised.substr(advertised.rfind(':'));
  const std::lock_guard lock(mutex_);
  callers_.emplace(advertised, Caller{stream, Text(source.substr(0, source.rfind(':')), port)});
}

void Callers::Remove(const void* stream) {
  const std::lock_guard lock(mutex_);
  std::erase_if(callers_, [&](const auto& entry) { return entry.second.stream == stream; });
}

std::optional<std::string> Callers::Find(std::string_view advertised) const {
  const std::lock_guard lock(mutex_);
  const auto [first, end] = callers_.equal_range(advertised);
  if (first == end) return std::nullopt;
  return std::prev(end)->second.target;
}

}  // namespace quorate::raft
