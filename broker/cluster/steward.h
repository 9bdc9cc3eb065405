#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "broker/cluster/context.h"
#include "broker/cluster/lease_table.h"
#include "broker/cluster/mesh.h"
#include "broker/cluster/replica.h"

namespace quorate::cluster {

// The duties of the catalog's leader, for one term: it grants leases, says when a change has
// reached every node that serves, and edits the roster.
//
// Whoever asks it for something asks again until the roster shows it, so any request may be
// dropped.
class Steward {
 public:
  // The replica must have applied an entry of its own term.
  Steward(Context& context, Replica& replica, const Mesh& mesh);

  void Handle(const Message& message);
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

  Context& context_;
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
  std::optional<Message> removal_;
  // The roster is edited no further until this has been applied.
  Index proposed_;
  Deferred edit_;
};

}  // namespace quorate::cluster
