#include "broker/catalog/model/change_tracker.h"

#include <xxhash.h>

#include <utility>

#include "base/log.h"

namespace quorate::catalog {
namespace {

uint64_t HashOf(const StateRecord& record) {
  CHECK(record.value.has_value());
  return XXH3_64bits_withSeed(record.value->data(), record.value->size(),
                              XXH3_64bits(record.key.data(), record.key.size()));
}

}  // namespace

void ChangeTracker::Add(StateRecord record) {
  hash_ += HashOf(record);
  weight_ += WeightOf(record);
  if (tracks_changes_) changes_[std::move(record.key)] = std::move(record.value);
}

void ChangeTracker::Remove(const StateRecord& record) {
  hash_ -= HashOf(record);
  weight_ -= WeightOf(record);
  if (tracks_changes_) changes_[record.key] = std::nullopt;
}

void ChangeTracker::set_tracks_changes(bool tracks) {
  tracks_changes_ = tracks;
  changes_.clear();
}

std::vector<StateRecord> ChangeTracker::TakeChanges() {
  std::vector<StateRecord> records;
  records.reserve(changes_.size());
  for (auto& [key, value] : changes_) records.push_back({key, std::move(value)});
  changes_.clear();
  return records;
}

}  // namespace quorate::catalog
