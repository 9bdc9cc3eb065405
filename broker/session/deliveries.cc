#include "broker/session/deliveries.h"

#include <algorithm>
#include <iterator>

#include "absl/container/flat_hash_set.h"
#include "broker/session/consumer.h"

namespace quorate::session {
namespace {

// Removes the first `count` deliveries from `run`, and returns them.
TagRun SplitFront(TagRun& run, uint64_t count) {
  TagRun front = run;
  front.count = count;
  run.first_tag += count;
  run.first_number += count;
  run.count -= count;
  return front;
}

bool Continues(const TagRun& earlier, const TagRun& later) {
  return earlier.first_tag + earlier.count == later.first_tag &&
         earlier.first_number + earlier.count == later.first_number &&
         earlier.consumer == later.consumer && earlier.deadline == later.deadline;
}

}  // namespace

void UnackedTags::Add(const TagRun& run) {
  earliest_deadline_ = std::min(earliest_deadline_, run.deadline);
  if (TagRun* last = runs_.empty() ? nullptr : &runs_.rbegin()->second;
      last && Continues(*last, run)) {
    last->count += run.count;
    return;
  }
  if (const auto next = runs_.upper_bound(run.first_tag);
      next != runs_.begin() && std::prev(next)->second.first_tag > run.first_tag) {
    const auto place = std::prev(next);
    // `run` was taken from the front of this one, whose key is now in the way.
    const TagRun later = place->second;
    runs_.erase(place);
    runs_.emplace(later.first_tag, later);
  }
  runs_.emplace(run.first_tag, run);
}

bool UnackedTags::Take(uint64_t tag, bool multiple, Visitor taken) {
  if (multiple && tag == 0) {
    for (const auto& [key, run] : runs_) taken(run);
    runs_.clear();
    return true;
  }
  auto place = Find(tag);
  if (place == runs_.end()) return false;
  if (multiple) {
    for (auto earlier = runs_.begin(); earlier != place; ++earlier) taken(earlier->second);
    place = runs_.erase(runs_.begin(), place);
  }
  TakeFrom(place, {multiple ? place->second.first_tag : tag, tag + 1}, taken);
  return true;
}

void UnackedTags::TakeRange(IdRange tags, Visitor taken) {
  while (tags.begin < tags.end) {
    const auto place = Find(tags.begin);
    if (place == runs_.end()) return;
    tags.begin = TakeFrom(place, tags, taken);
  }
}

UnackedTags::Runs::iterator UnackedTags::Find(uint64_t tag) {
  auto place = runs_.upper_bound(tag);
  if (place == runs_.begin()) return runs_.end();
  const TagRun& run = (--place)->second;
  return tag >= run.first_tag && tag - run.first_tag < run.count ? place : runs_.end();
}

uint64_t UnackedTags::TakeFrom(Runs::iterator place, IdRange tags, Visitor taken) {
  if (TagRun rest = place->second; tags.begin > rest.first_tag) {
    place->second = SplitFront(rest, tags.begin - rest.first_tag);
    place = runs_.emplace(tags.begin, rest).first;
  }
  TagRun& run = place->second;
  const TagRun front = SplitFront(run, std::min(run.count, tags.end - tags.begin));
  taken(front);
  if (run.count == 0) runs_.erase(place);
  return tags.begin + front.count;
}

uint64_t UnackedTags::CountTags() const {
  uint64_t count = 0;
  for (const auto& [key, run] : runs_) count += run.count;
  return count;
}

void UnackedTags::Expire(Instant now, Visitor expired) {
  absl::flat_hash_set<const Consumer*> late;
  for (const auto& [key, run] : runs_) {
    if (run.deadline <= now) late.insert(run.consumer);
  }
  earliest_deadline_ = Instant::max();
  for (auto& [key, run] : runs_) {
    if (late.contains(run.consumer)) {
      expired(run);
      run.consumer = nullptr;
      run.deadline = Instant::max();
    }
    earliest_deadline_ = std::min(earliest_deadline_, run.deadline);
  }
}

void GlobalPrefetch::Line::Add(ConsumerId consumer) {
  if (places_.emplace(consumer, ++last_place_).second) by_place_[last_place_] = consumer;
}

void GlobalPrefetch::Line::Remove(ConsumerId consumer) {
  if (const auto place = places_.extract(consumer)) by_place_.erase(place.mapped());
}

ConsumerId GlobalPrefetch::Line::TakeFirst() {
  const ConsumerId first = by_place_.begin()->second;
  Remove(first);
  return first;
}

void GlobalPrefetch::OnHungry(ConsumerId consumer, bool counts) {
  Borrowers& borrowers = borrowers_.Get();
  (counts ? borrowers.hungry : borrowers.hungry_uncounted).Add(consumer);
}

void GlobalPrefetch::OnLoanEnded(ConsumerId consumer, uint32_t credit) {
  if (!borrowers_) return;
  const auto loan = borrowers_->lent.find(consumer);
  if (loan == borrowers_->lent.end()) return;
  const uint64_t ended = std::min<uint64_t>(loan->second, credit);
  borrowers_->all_lent -= ended;
  loan->second -= ended;
  if (loan->second == 0) borrowers_->lent.erase(loan);
}

void GlobalPrefetch::Forget(ConsumerId consumer) {
  if (!borrowers_) return;
  if (const auto loan = borrowers_->lent.extract(consumer)) borrowers_->all_lent -= loan.mapped();
  borrowers_->hungry.Remove(consumer);
  borrowers_->hungry_uncounted.Remove(consumer);
}

std::vector<GlobalPrefetch::Loan> GlobalPrefetch::Lend() {
  auto& [lent, all_lent, hungry, hungry_uncounted] = borrowers_.Get();
  if (unsettled_ + all_lent >= limit_) return {};

  std::vector<Loan> loans;
  while (unsettled_ + all_lent < limit_ && hungry.size() > 0) {
    const uint64_t credit = std::max<uint64_t>(1, (limit_ - unsettled_ - all_lent) / hungry.size());
    const ConsumerId consumer = hungry.TakeFirst();
    loans.push_back({consumer, static_cast<uint32_t>(credit)});
    lent[consumer] += credit;
    all_lent += credit;
  }
  while (hungry_uncounted.size() > 0) loans.push_back({hungry_uncounted.TakeFirst(), UINT32_MAX});
  return loans;
}

void UnwrittenDeliveries::Add(Consumer& consumer, const Lifetime& lifetime, uint64_t end,
                              const WrittenRun& run) {
  // Deliveries share a marker up to this cost, and count as written when the last of them is.
  constexpr uint64_t kMaxMarkerCost = 32 << 10;
  if (!markers_.empty() && markers_.back().consumer.get() == &consumer) {
    WrittenRun& earlier = markers_.back().run;
    if (earlier.first_number + earlier.count == run.first_number &&
        earlier.cost + run.cost <= kMaxMarkerCost) {
      earlier.count += run.count;
      earlier.cost += run.cost;
      earlier.windowed_bytes += run.windowed_bytes;
      markers_.back().end = end;
      return;
    }
  }
  markers_.push_back({end, run, lifetime.Refer(consumer)});
}

void UnwrittenDeliveries::OnWritten(uint64_t position) {
  while (!markers_.empty() && markers_.front().end <= position) {
    const Marker marker = std::move(markers_.front());
    markers_.pop_front();
    if (Consumer* consumer = marker.consumer.get()) consumer->OnWritten(marker.run);
  }
}

}  // namespace quorate::session
