#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/state_record.h"

namespace quorate::catalog {

// Follows the records of a state as they come and go: their hash, and which have yet to be saved.
class ChangeTracker {
 public:
  // About what a record takes in memory once it has been loaded.
  static size_t WeightOf(const StateRecord& record) {
    constexpr size_t kOverhead = 400;
    return kOverhead + record.key.size() + (record.value ? record.value->size() : 0);
  }

  void Add(StateRecord record);
  // `record` is exactly as it was added.
  void Remove(const StateRecord& record);

  // The sum of the records' hashes.
  uint64_t hash() const { return hash_; }
  size_t weight() const { return weight_; }

  bool tracks_changes() const { return tracks_changes_; }
  // Also forgets the changes so far.
  void set_tracks_changes(bool tracks);
  // By key.
  std::vector<StateRecord> TakeChanges();

 private:
  uint64_t hash_ = 0;
  size_t weight_ = 0;
  bool tracks_changes_ = true;
  absl::btree_map<std::string, std::optional<std::string>> changes_;
};

}  // namespace quorate::catalog
