#include "broker/queue/messages/deduplicator.h"

#include <xxhash.h>

#include <algorithm>

#include "base/log.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::queue {

Deduplicator::Deduplicator(QueueId queue, ChangeTracker& tracker, const proto::QueueConfig& config)
    : queue_(queue), tracker_(tracker) {
  SetLimits(config);
}

void Deduplicator::SetLimits(const proto::QueueConfig& config) {
  capacity_ = config.deduplication_size() == 0 ? kDefaultSize : config.deduplication_size();
  ttl_ms_ =
      config.has_deduplication_ttl_ms() ? config.deduplication_ttl_ms() : kLongestMilliseconds;
  while (entries_.size() > capacity_) ForgetOldest();
}

bool Deduplicator::HasSeen(std::string_view id, WallTime now) const {
  const auto found = positions_.find(DigestOf(id));
  CHECK(found == positions_.end() || found->second - first_ < entries_.size());
  return found != positions_.end() && IsFresh(entries_[found->second - first_], now);
}

void Deduplicator::Remember(std::string_view id, WallTime now) {
  // Stale ids go a few at a time, which needs no timer and outpaces new ones.
  constexpr int kStaleIdsForgotten = 4;
  for (int i = 0; i < kStaleIdsForgotten && !entries_.empty() && !IsFresh(entries_.front(), now);
       ++i) {
    ForgetOldest();
  }
  if (entries_.size() >= capacity_) ForgetOldest();
  Touch(first_ + entries_.size());
  Append({DigestOf(id), now});
}

void Deduplicator::Save(uint64_t page, proto::SavedDeduplication& saved) const {
  const IdRange range = PageRange(page);
  const uint64_t begin = std::max(range.begin, first_);
  const uint64_t end = std::min(range.end, first_ + entries_.size());
  if (begin < end) saved.set_first(begin);
  for (uint64_t position = begin; position < end; ++position) {
    const Entry& entry = entries_[position - first_];
    saved.add_high(entry.digest.first);
    saved.add_low(entry.digest.second);
    saved.add_seen_at(ToMilliseconds(entry.seen_at));
  }
}

bool Deduplicator::Restore(const proto::SavedDeduplication& saved) {
  if (entries_.empty()) first_ = saved.first();
  if (saved.first() != first_ + entries_.size() || saved.low_size() != saved.high_size() ||
      saved.seen_at_size() != saved.high_size()) {
    return false;
  }
  for (int i = 0; i < saved.high_size(); ++i) {
    Append({{saved.high(i), saved.low(i)}, FromMilliseconds(saved.seen_at(i))});
  }
  return true;
}

Deduplicator::Digest Deduplicator::DigestOf(std::string_view id) {
  const XXH128_hash_t hash = XXH3_128bits(id.data(), id.size());
  return {hash.high64, hash.low64};
}

bool Deduplicator::IsFresh(const Entry& entry, WallTime now) const {
  return now < After(entry.seen_at, ttl_ms_);
}

void Deduplicator::Append(const Entry& entry) {
  positions_[entry.digest] = first_ + entries_.size();
  entries_.push_back(entry);
}

void Deduplicator::ForgetOldest() {
  const auto latest = positions_.find(entries_.front().digest);
  CHECK(latest != positions_.end());
  if (latest->second == first_) positions_.erase(latest);
  entries_.pop_front();
  CHECK(positions_.size() <= entries_.size());
  Touch(first_++);
}

void Deduplicator::Touch(uint64_t position) {
  tracker_.Touch({RecordKind::kDeduplication, queue_.value(), 0, position / kPageSize});
}

}  // namespace quorate::queue
