#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "base/time.h"

namespace quorate::server {

class Subscription;

// Deliveries to one consumer whose tags and numbers are both consecutive.
struct TagRun {
  uint64_t first_tag = 0;
  uint64_t count = 0;
  // Null once the deliveries have timed out, which leaves only their tags to be settled.
  Subscription* subscription = nullptr;
  uint64_t first_number = 0;
  Instant deadline = Instant::max();

  bool operator==(const TagRun&) const = default;
};

// The delivery tags that a channel's client has yet to settle. Its size follows the number of runs,
// not the distance between the oldest tag and the newest.
class UnackedTags {
 public:
  using Visitor = absl::FunctionRef<void(const TagRun&)>;

  // The tags are new, or are a run that Take() gave.
  void Add(const TagRun& run);

  // Removes `tag`, and with `multiple` every tag before it, and gives them to `taken` in order.
  // With `multiple`, tag zero means all. Returns false, changing nothing, if `tag` is not here.
  bool Take(uint64_t tag, bool multiple, Visitor taken);

  // No deadline is earlier, though perhaps none is this early.
  Instant earliest_deadline() const { return earliest_deadline_; }
  // For each subscription that has missed a deadline, gives all its runs to `expired` in order, and
  // keeps only their tags.
  void Expire(Instant now, Visitor expired);

  uint64_t CountTags() const;
  size_t run_count() const { return runs_.size(); }

 private:
  // A key is at most its run's first tag, and above the tags of the run before. So the usual
  // changes, growing at the back and shrinking at the front, move nothing.
  absl::btree_map<uint64_t, TagRun> runs_;
  Instant earliest_deadline_ = Instant::max();
};

}  // namespace quorate::server
