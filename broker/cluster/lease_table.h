#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "base/ids.h"
#include "base/time.h"
#include "proto/cluster.pb.h"

namespace quorate::cluster {

// What the catalog's leader knows, in one term, of the leases that members may hold.
class LeaseTable {
 public:
  // An earlier leader may just have renewed every lease.
  LeaseTable(const proto::Roster& roster, Instant now);

  void OnRenewal(MemberId member, const proto::Renewal& renewal, Instant now);
  // The lease takes effect once the member has applied `commit`.
  void Grant(MemberId member, Index commit, Instant now);
  // Forgets leases that have lapsed, and members that have gone.
  void Expire(const proto::Roster& roster, Instant now);
  // The leader itself was not listening, so no silence until now counts.
  void ExcuseSilence(Instant now);

  bool MayHoldLease(MemberId member) const;
  bool IsAbsent(MemberId member, Instant now) const;
  // The highest index up to `commit` that every member with a lease is known to have applied.
  Index Settled(Index commit) const;

 private:
  struct Granted {
    Instant expiry;
    Index commit;
  };
  struct Holder {
    uint64_t registration = 0;
    Index applied;
    Instant heard_at;
    // Oldest first.
    Fifo<Granted> leases;
  };

  absl::btree_map<MemberId, Holder> holders_;
};

}  // namespace quorate::cluster
