#include "simulation/workload/reader_log.h"

#include <algorithm>
#include <utility>

#include "broker/session/look_ahead.h"
#include "broker/session/pace.h"

namespace quorate::simulation {

void ReaderLog::OnReading(QueueRef queue, uint64_t reader, std::shared_ptr<const Presence> presence,
                          uint32_t prefetch) {
  Entry& entry = queues_[queue][reader];
  entry.presence = std::move(presence);
  entry.prefetch = prefetch;
}

void ReaderLog::OnSettled(QueueRef queue, uint64_t reader) {
  Entry& entry = queues_.at(queue).at(reader);
  if (entry.prefetch == 0 || entry.prefetch > session::LookAhead::kLargestPrefetch) return;
  entry.last_settlements.push_back(world_.now());
  if (entry.last_settlements.size() < session::Pace::kSmallestSample) return;
  // Its node's clock may drift.
  if (world_.now() - entry.last_settlements.front() <= session::Pace::kLongestSample + 50ms) {
    entry.has_been_quick = true;
  }
  entry.last_settlements.pop_front();
}

void ReaderLog::OnClosing(QueueRef queue, uint64_t reader) {
  queues_.at(queue).at(reader).is_closing = true;
}

void ReaderLog::OnClosed(QueueRef queue, uint64_t reader) {
  queues_.at(queue).at(reader).closed_at = world_.now();
}

bool ReaderLog::HasBeenQuick(QueueRef queue, uint64_t reader) const {
  return queues_.at(queue).at(reader).has_been_quick;
}

bool ReaderLog::HadQuickRival(QueueRef queue, uint64_t reader, Micros since) const {
  return std::ranges::any_of(queues_.at(queue), [&](const auto& other) {
    return other.first != reader && other.second.has_been_quick &&
           other.second.closed_at.value_or(since) >= since;
  });
}

bool ReaderLog::ExcuseMark(QueueRef queue) {
  for (const auto& [reader, entry] : queues_.at(queue)) {
    if (!entry.closed_at && entry.presence->MayBeEvicted()) return true;
  }
  for (auto& [reader, entry] : queues_.at(queue)) {
    if (entry.is_closing && (entry.prefetch == 0 || entry.marks < entry.prefetch)) {
      ++entry.marks;
      return true;
    }
  }
  return false;
}

}  // namespace quorate::simulation
