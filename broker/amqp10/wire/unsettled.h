#pragma once

#include <cstdint>
#include <string_view>

#include "absl/container/btree_map.h"
#include "base/lifetime.h"
#include "base/segment.h"
#include "broker/session/consumer.h"

namespace quorate::amqp10 {

// The deliveries of one session that its client has yet to settle. Its size follows the number of
// runs of them.
class Unsettled {
 public:
  // A link, which knows its deliveries by their tags.
  class Holder {
   public:
    virtual ~Holder() = default;
    virtual void Settle(IdRange tags, session::Outcome outcome, std::string_view annotations) = 0;
  };

  // Gives a delivery its id. A settled one has no holder.
  uint32_t Add(const WeakRef<Holder>& holder, uint64_t tag);
  // Ids wrap around, and any that are not here are passed over.
  void Settle(uint32_t first, uint32_t last, session::Outcome outcome,
              std::string_view annotations);
  // A holder has gone, with so many.
  void Forget(uint64_t count);

 private:
  struct Run {
    IdRange ids;
    uint64_t first_tag = 0;
    WeakRef<Holder> holder;
  };

  // These ids do not wrap. A key is at most its run's first id, and above those of the run before.
  absl::btree_map<uint64_t, Run> runs_;
  uint64_t next_id_ = 0;
  // No fewer than the runs whose holders have gone.
  uint64_t forgotten_ = 0;
};

}  // namespace quorate::amqp10
