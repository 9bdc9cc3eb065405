#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/fifo.h"
#include "base/ids.h"
#include "base/time.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/membership/policy_assigner.h"
#include "broker/cluster/membership/queue_balancer.h"
#include "broker/cluster/net/mesh.h"
#include "broker/cluster/replication/replica.h"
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

// The duties of the catalog's leader, for one term: it grants leases, says when a change has
// reached every node that serves, edits the roster, assigns policies, and balances queues.
//
// Whoever asks it for something asks again until the roster shows it, so any request may be
// dropped.
class CatalogLeader {
 public:
  // The replica must have applied an entry of its own term.
  CatalogLeader(LoopContext& context, Replica& replica, const Mesh& mesh, LoopGateway& gateway);

  void Handle(const PeerMessage& message);
  void Tick();
  void OnCatalogProgress();
  void OnLeadershipConfirmed(uint64_t token);
  // Looks for something to change in the roster, once the loop's current work is done.
  void Review() { edit_.Schedule(); }

 private:
  struct Request {
    uint64_t token = 0;
    MemberId member;
    uint64_t registration = 0;
    int64_t asked_at_ms = 0;
  };

  void HandleRenewal(MemberId from, const proto::Renewal& renewal);
  bool IsRegistered(MemberId member, uint64_t registration) const;
  void AnnounceSettled();

  void EditRoster();
  void TakeRegistrations(proto::Roster& roster);
  void EndIncarnations(proto::Roster& roster) const;
  void TakePlacements(proto::Roster& roster);
  void TakeJoin(proto::Roster& roster);
  void TakeRemoval(proto::Roster& roster);
  void TakeRebuild(proto::Roster& roster);
  absl::Status Rebuild(proto::Roster& roster, const proto::RebuildRequest::Shard& shard) const;
  void Answer(const PeerMessage& asker, uint64_t request, const absl::Status& status);

  LoopContext& context_;
  Replica& replica_;
  const Mesh& mesh_;
  LeaseTable leases_;
  Instant last_tick_;
  // Renewals that wait for a quorum to confirm this leader.
  Fifo<Request> requests_;
  uint64_t last_token_ = 0;
  Index settled_;

  absl::btree_map<MemberId, proto::Renewal> registrations_;
  absl::btree_map<GroupId, uint64_t> placed_versions_;
  std::optional<proto::Hello> join_;
  std::optional<PeerMessage> removal_;
  std::optional<PeerMessage> rebuild_;
  // The numbers of replicas that queues wait for.
  absl::btree_set<uint32_t> wanted_sizes_;
  // The roster is edited no further until this has been applied.
  Index proposed_;
  Deferred edit_;
  PolicyAssigner policies_{context_, replica_};
  QueueBalancer balancer_;
};

}  // namespace quorate::cluster
