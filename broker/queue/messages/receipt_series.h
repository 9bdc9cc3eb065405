#pragma once

#include <cstdint>
#include <vector>

#include "proto/shard_state.pb.h"

namespace quorate::queue {

// Which series each id of a lane belongs to, once a link has been given it. An id alone would not
// do: a shard that is restored from an old disk gives the same ids to other messages.
class ReceiptSeries {
 public:
  // A link is given that message while `current` is the lane's series. It keeps any that it has.
  void Assign(uint64_t id, uint64_t current, uint64_t first_live);
  // Zero if it has none.
  uint64_t Of(uint64_t id) const;

  void Save(proto::SavedLane& saved) const;
  bool Restore(const proto::SavedLane& saved);

 private:
  struct Span {
    uint64_t begin = 0;
    uint64_t series = 0;
  };

  // Each lasts until the next begins, and the first has all lower ids too.
  std::vector<Span> spans_;
  uint64_t end_ = 0;
};

}  // namespace quorate::queue
