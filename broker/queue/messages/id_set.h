#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"
#include "base/segment.h"

namespace quorate::queue {

// A set of ids that costs memory for each run, not for each id.
class IdSet {
 public:
  // From each run's first id to its end. No two runs touch.
  using Runs = absl::btree_map<uint64_t, uint64_t>;

  const Runs& runs() const { return runs_; }
  bool empty() const { return runs_.empty(); }
  void Clear() { runs_.clear(); }

  // None of `ids` may be present. Returns false if one was, which leaves the set unsound.
  bool Add(IdRange ids);
  // Returns false, changing nothing, unless all of `ids` are present.
  bool Remove(IdRange ids);
  void RemoveBelow(uint64_t id);
  bool Contains(uint64_t id) const { return id < RunAround(id).end; }
  // The run that contains `id`, or an empty range.
  IdRange RunAround(uint64_t id) const;

 private:
  Runs runs_;
};

}  // namespace quorate::queue
