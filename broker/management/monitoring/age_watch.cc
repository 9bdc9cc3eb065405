#include "broker/management/monitoring/age_watch.h"

#include <algorithm>

#include "broker/queue/shard/browsing.h"

namespace quorate::management {

void AgeWatch::BeginSample(Instant now) {
  now_ = now;
  earlier_ = std::exchange(latest_, {});
  latest_.reserve(earlier_.size());
}

void AgeWatch::Record(const queue::Shard& shard, const queue::QueueStats& stats) {
  const bool some_may_return = stats.counts.unacknowledged + stats.counts.delayed > 0;
  if (stats.counts.ready == 0 && !some_may_return) return;
  queue::VisitReadyIds(shard, stats.id, [&](uint32_t lane, IdRange ids) {
    Marks& marks = latest_[std::pair(stats.id, lane)];
    if (const auto found = earlier_.find(std::pair(stats.id, lane)); found != earlier_.end())
      marks = std::move(found->second);
    if (!some_may_return)
      marks.erase(marks.begin(), std::ranges::upper_bound(marks, ids.begin, {}, &Mark::end));
    if (marks.empty() || marks.back().end < ids.end) marks.push_back({ids.end, now_});
    Thin(marks);
  });
}

// Drops the mark whose messages would lose the least part of their age by taking the next one's.
void AgeWatch::Thin(Marks& marks) const {
  constexpr size_t kMostMarks = 32;
  if (marks.size() <= kMostMarks) return;
  const auto loss = [&](size_t i) {
    return std::chrono::duration<double>(marks[i + 1].time - marks[i].time) /
           (now_ - marks[i].time + Duration(1));
  };
  size_t least = 1;
  for (size_t i = 2; i + 1 < marks.size(); ++i) least = loss(i) < loss(least) ? i : least;
  marks.erase(marks.begin() + least);
}

Duration AgeWatch::OldestIn(const queue::Shard& shard, QueueId queue, Instant now) const {
  Instant oldest = now;
  queue::VisitReadyIds(shard, queue, [&](uint32_t lane, IdRange ids) {
    const auto found = ids.begin < ids.end ? latest_.find(std::pair(queue, lane)) : latest_.end();
    if (found == latest_.end()) return;
    const auto* mark = std::ranges::upper_bound(found->second, ids.begin, {}, &Mark::end);
    if (mark != found->second.end()) oldest = std::min(oldest, mark->time);
  });
  return now - oldest;
}

}  // namespace quorate::management
