#include "broker/server/unacked_tags.h"

#include <algorithm>
#include <iterator>

#include "absl/container/flat_hash_set.h"

namespace quorate::server {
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
         earlier.subscription == later.subscription && earlier.deadline == later.deadline;
}

}  // namespace

void UnackedTags::Add(const TagRun& run) {
  earliest_deadline_ = std::min(earliest_deadline_, run.deadline);
  if (!runs_.empty() && Continues(runs_.rbegin()->second, run)) {
    runs_.rbegin()->second.count += run.count;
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
  auto place = runs_.upper_bound(tag);
  if (place == runs_.begin()) return false;
  --place;
  if (tag < place->second.first_tag || tag - place->second.first_tag >= place->second.count) {
    return false;
  }

  if (multiple) {
    for (auto earlier = runs_.begin(); earlier != place; ++earlier) taken(earlier->second);
    place = runs_.erase(runs_.begin(), place);
  } else if (TagRun rest = place->second; tag > rest.first_tag) {
    place->second = SplitFront(rest, tag - rest.first_tag);
    place = runs_.emplace(tag, rest).first;
  }
  TagRun& run = place->second;
  taken(SplitFront(run, tag - run.first_tag + 1));
  if (run.count == 0) runs_.erase(place);
  return true;
}

uint64_t UnackedTags::CountTags() const {
  uint64_t count = 0;
  for (const auto& [key, run] : runs_) count += run.count;
  return count;
}

void UnackedTags::Expire(Instant now, Visitor expired) {
  absl::flat_hash_set<const Subscription*> late;
  for (const auto& [key, run] : runs_) {
    if (run.deadline <= now) late.insert(run.subscription);
  }
  earliest_deadline_ = Instant::max();
  for (auto& [key, run] : runs_) {
    if (late.contains(run.subscription)) {
      expired(run);
      run.subscription = nullptr;
      run.deadline = Instant::max();
    }
    earliest_deadline_ = std::min(earliest_deadline_, run.deadline);
  }
}

}  // namespace quorate::server
